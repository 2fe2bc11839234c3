#include "io/console/timeline.h"

#include <stdlib.h>
#include <string.h>

#include "io/commands/report/export.h"

struct story {
    json_t *events;
    const char *name;   /* may be NULL */
    struct buffer text; /* of the event that is being told */
};

/* `at` is NULL for what is yet to come. */
static void end_event(struct story *story, const char *at, enum html_tone tone)
{
    json_t *text = story->name ? json_sprintf("%s: %s", story->name, story->text.data)
                               : json_string(story->text.data);
    json_array_append_new(story->events,
                          json_pack("{s:s?, s:i, s:o, s:I}", "at", at, "tone", (int)tone, "text",
                                    text, "place", (json_int_t)json_array_size(story->events)));
    buffer_clear(&story->text);
}

static void say_if(struct story *story, const char *before, const char *text, const char *after)
{
    if (text)
        buffer_format(&story->text, "%s%s%s", before, text, after);
}

/* A code such as insufficient_funds, as words. */
static void say_code(struct story *story, const char *before, const char *code, const char *after)
{
    size_t start = story->text.length;
    say_if(story, before, code, after);
    for (size_t i = start; i < story->text.length; i++)
        if (story->text.data[i] == '_')
            story->text.data[i] = ' ';
}

static struct short_text money_in(const json_t *row)
{
    const char *currency = document_text(row, "currency");
    return currency ? output_money(document_integer(row, "amount"), currency)
                    : (struct short_text){"an amount that is not known yet"};
}

static void tell_request(struct story *story, const json_t *payment)
{
    buffer_format(&story->text, "A %s of %s was asked for",
                  text_equal(document_text(payment, "endpoint"), "refunds") ? "refund" : "payment",
                  money_in(payment).text);
    say_if(story, " by run ", document_text(payment, "run_id"), "");
    say_if(story, ", for “", document_text(payment, "description"), "”");
    buffer_add_text(&story->text, ".");
    end_event(story, document_text(payment, "created_at"), TONE_PLAIN);
}

static void tell_version(struct story *story, const json_t *version, const json_t *earlier)
{
    static const struct {
        const char *state;
        const char *words;
        enum html_tone tone;
        bool is_at_bank;
    } states[] = {
        {"held", "It was held", TONE_WARN, false},
        {"queued", "It was queued to be charged", TONE_PLAIN, false},
        {"sending", "It was sent to Stripe", TONE_BUSY, false},
        {"unknown", "Stripe gave no clear answer", TONE_WARN, false},
        {"processing", "Stripe took it, and has not settled it yet", TONE_BUSY, true},
        {"succeeded", "It was paid", TONE_GOOD, true},
        {"declined", "It was declined", TONE_BAD, true},
        {"rejected", "It could not be charged", TONE_BAD, true},
        {"canceled", "It was ended, and no money moved", TONE_PLAIN, false},
        {"imported", "It was taken over from an earlier system", TONE_PLAIN, false},
    };
    const char *state = document_text(version, "state");
    const char *reason = document_text(version, "reason");
    if (text_equal(state, earlier ? document_text(earlier, "state") : "queued") &&
        text_equal(reason, document_text(earlier, "reason")) &&
        (!earlier || document_integer(version, "attempt") == document_integer(earlier, "attempt")))
        return;
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        if (!text_equal(state, states[i].state))
            continue;
        buffer_add_text(&story->text, states[i].words);
        say_code(story, ": ", text_equal(reason, state) ? NULL : reason, "");
        buffer_add_text(&story->text, ".");
        say_if(story, " “", document_text(version, "detail"), "”");
        if (states[i].is_at_bank)
            say_if(story, " The payment method was ", document_text(version, "used_method"), ".");
        end_event(story, document_text(version, "at"), states[i].tone);
    }
}

static void tell_refund(struct story *story, const json_t *refund)
{
    buffer_format(&story->text, "A refund of %s was asked for, as %s.", money_in(refund).text,
                  document_text(refund, "refund_id"));
    if (!text_equal(document_text(refund, "state"), "succeeded")) {
        say_code(story, " It is ", document_text(refund, "state"), "");
        say_code(story, ": ", document_text(refund, "reason"), "");
        buffer_add_text(&story->text, ".");
    }
    end_event(story, document_text(refund, "at"), TONE_PLAIN);
}

static void tell_reversal(struct story *story, const json_t *reversal)
{
    const char *kind = document_text(reversal, "kind");
    bool is_refund = text_equal(kind, "refund");
    buffer_format(&story->text, "%s %s",
                  is_refund                    ? "Stripe made a refund of"
                  : text_equal(kind, "return") ? "The bank took back"
                                               : "The customer disputed",
                  money_in(reversal).text);
    say_code(story, ": ", document_text(reversal, "reason"), "");
    say_code(story, ". Its status is “", document_text(reversal, "status"), "”");
    say_code(story, ". It was closed as ", document_text(reversal, "closed_as"), "");
    buffer_add_text(&story->text, ".");
    /* Stripe's times are whole seconds, so it may have followed anything in that second. */
    char *at = must_format("%.19s.999Z", document_text(reversal, "at"));
    end_event(story, at, is_refund ? TONE_WARN : TONE_BAD);
    free(at);
}

static void tell_decision(struct story *story, const json_t *decision)
{
    const char *role = document_text(decision, "role");
    buffer_format(&story->text, "%s decided: %s", role ? role : document_text(decision, "actor"),
                  document_text(decision, "action"));
    say_if(story, " ", document_text(decision, "subject"), "");
    buffer_add_text(&story->text, ".");
    say_if(story, " The reason was “", document_text(decision, "note"), "”.");
    end_event(story, document_text(decision, "at"), TONE_PLAIN);
}

static void tell_mismatch(struct story *story, const json_t *mismatch)
{
    say_if(story, "Stripe has ", document_text(mismatch, "stripe_id"),
           " for it, against what the ledger says. ");
    say_if(story, "The finding was “", document_text(mismatch, "detail"), "”. ");
    buffer_add_text(&story->text, document_has(mismatch, "closed_at") ? "That has been settled."
                                                                      : "That is not settled yet.");
    end_event(story, document_text(mismatch, "at"), TONE_BAD);
}

static void tell_conflict(struct story *story, const json_t *conflict)
{
    buffer_add_text(&story->text, "It was asked for again on other terms, which were not charged.");
    end_event(story, document_text(conflict, "at"), TONE_WARN);
}

static bool tell_next(void *context, const PGresult *row, struct error *error)
{
    (void)error;
    struct story *story = context;
    const char *at = export_cell(row, "next_at");
    buffer_add_text(&story->text, export_cell(row, "step") ? export_cell(row, "step") : "");
    say_if(story, " That is due on ", at ? output_day_and_time(at).text : NULL, ".");
    end_event(story, NULL, TONE_BUSY);
    return true;
}

static bool is_paid_and_untouched(const json_t *payment)
{
    return text_equal(document_text(payment, "state"), "succeeded") &&
           document_length(payment, "reversals") == 0;
}

static bool add_next(struct visit *visit, struct story *story, const char *id)
{
    struct buffer ids = {0};
    db_array_add(&ids, id);
    bool ok = db_begin_snapshot(visit->db, &visit->error) &&
              export_stream(&(struct export_source){visit->db, .filter = {.ids = ids.data}},
                            EXPORT_OUTSTANDING, tell_next, story, &visit->error) &&
              db_commit(visit->db, &visit->error);
    buffer_free(&ids);
    return ok;
}

bool timeline_add(struct visit *visit, json_t *events, const json_t *payment, bool is_named)
{
    static const struct {
        const char *list;
        void (*tell)(struct story *story, const json_t *row);
    } lists[] = {{"refunds", tell_refund},
                 {"reversals", tell_reversal},
                 {"mismatches", tell_mismatch},
                 {"conflicts", tell_conflict}};
    const char *id = document_text(payment, "id");
    struct story story = {events, .name = is_named ? id : NULL};
    size_t i;
    json_t *row;
    /* At the same time, a decision comes before what it has caused. */
    json_array_foreach (json_object_get(payment, "decisions"), i, row)
        tell_decision(&story, row);
    /* An id may be canceled before anybody has asked for it. */
    if (document_has(payment, "currency"))
        tell_request(&story, payment);
    const json_t *history = json_object_get(payment, "history");
    json_array_foreach (history, i, row)
        tell_version(&story, row, i > 0 ? json_array_get(history, i - 1) : NULL);
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        json_array_foreach (json_object_get(payment, lists[list].list), i, row)
            lists[list].tell(&story, row);
    bool ok = is_paid_and_untouched(payment) || add_next(visit, &story, id);
    buffer_free(&story.text);
    return ok;
}

static int compare_events(const void *one, const void *other)
{
    const json_t *a = *(const json_t *const *)one;
    const json_t *b = *(const json_t *const *)other;
    int order = strcmp(document_has(a, "at") ? document_text(a, "at") : "next",
                       document_has(b, "at") ? document_text(b, "at") : "next");
    return order != 0 ? order : (int)(document_integer(a, "place") - document_integer(b, "place"));
}

void timeline_show(struct visit *visit, const json_t *events)
{
    size_t count = json_array_size(events);
    const json_t **sorted = must_alloc(count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(events, i);
    qsort(sorted, count, sizeof(void *), compare_events);
    layout_begin_timeline(visit);
    for (size_t i = 0; i < count; i++)
        layout_event(visit, document_text(sorted[i], "at"),
                     (enum html_tone)document_integer(sorted[i], "tone"),
                     document_text(sorted[i], "text"));
    layout_end_timeline(visit);
    free(sorted);
}
