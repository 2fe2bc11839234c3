#include "io/app/dead_letters/closing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/input/record_writer.h"
#include "io/app/billing/preview.h"
#include "io/kafka/producer.h"
#include "io/ledger/decision.h"

static bool refuse_conflict(void *context, const struct previewed *previewed, struct error *error)
{
    (void)context;
    return previewed->kind != PREVIEWED_CONFLICT ||
           error_set(error, "--command: %s", previewed->refusal->reason);
}

static bool read_correction(struct closing *closing, struct error *error)
{
    const char *text = closing->correction;
    struct command_rules plain = {.currency = closing->rules.currency,
                                  .scope_by_customer = closing->rules.scope_by_customer};
    struct refusal refusal;
    closing->corrected = command_parse(&plain, text, strlen(text), &refusal);
    if (!closing->corrected ||
        !record_write(&closing->rules, closing->corrected, &closing->corrected_value, &refusal))
        return error_set(error, "--command: %s", refusal.reason);
    struct preview *preview = preview_create(closing->db, PREVIEW_TOPIC, refuse_conflict, NULL);
    bool ok =
        preview_add(preview, "--command", -1, command_copy(closing->corrected), NULL, error) &&
        preview_finish(preview, error);
    preview_destroy(preview);
    return ok;
}

/* NULL when publishing the record again would only make another dead letter. */
static struct command *command_of(const struct closing *closing, const struct dead_letter *letter,
                                  struct refusal *refusal)
{
    if (closing->corrected)
        return command_copy(closing->corrected);
    struct command *command =
        command_parse(&closing->rules, letter->value, letter->length, refusal);
    if (command && text_equal(command->id, letter->payment_id) &&
        command_conflicts(command, &letter->recorded, refusal)) {
        free(command);
        return NULL;
    }
    return command;
}

static bool choose(void *context, const struct dead_letter *letter, struct error *error)
{
    (void)error;
    struct closing *closing = context;
    struct refusal refusal;
    struct command *command = closing->redrives ? command_of(closing, letter, &refusal) : NULL;
    if (closing->redrives && !command) {
        closing->tell_staying(++closing->staying, letter->id, refusal.reason);
        return true;
    }
    if (command)
        totals_add(&closing->money, command->currency, 1, command->amount);
    free(command);
    closing->chosen++;
    db_array_add_integer(&closing->chosen_ids, letter->id);
    return true;
}

bool closing_choose(struct closing *closing, const struct dead_letter_filter *filter,
                    struct error *error)
{
    closing->rules = settings_command_rules(closing->settings);
    return (!closing->correction || read_correction(closing, error)) &&
           dead_letters_visit(closing->db, filter, choose, closing, error);
}

/* The topic that the record came from, as long as workers still read it. */
static const char *topic_of(const struct settings *settings, const struct dead_letter *letter)
{
    for (size_t i = 0; i < settings->topics.count; i++)
        if (text_equal(settings->topics.items[i], letter->topic))
            return letter->topic;
    return settings->topics.items[0];
}

static bool publish(struct closing *closing, const struct dead_letter *letter, struct error *error)
{
    struct refusal refusal;
    struct command *command = command_of(closing, letter, &refusal);
    if (!command)
        return error_set(error, "dead letter %" PRId64 ": %s", letter->id, refusal.reason);
    const struct buffer *corrected = &closing->corrected_value;
    struct message message = {
        .topic = topic_of(closing->settings, letter),
        .key = command->customer_id,
        .value = closing->corrected ? corrected->data : letter->value,
        .length = closing->corrected ? corrected->length : letter->length,
    };
    bool queued = producer_publish(closing->producer, &message);
    free(command);
    return queued || producer_flush(closing->producer, error);
}

static bool take(void *context, const struct dead_letter *letter, struct error *error)
{
    struct closing *closing = context;
    closing->closed++;
    db_array_add_integer(&closing->closed_ids, letter->id);
    return !closing->redrives || publish(closing, letter, error);
}

/* A dead letter closes only after Kafka has its record. Doing it again after a fault makes
 * duplicates, which workers filter. */
bool closing_apply(struct closing *closing, struct error *error)
{
    if (closing->redrives && !(closing->producer = producer_open(closing->settings, error)))
        return false;
    struct dead_letter_filter filter = {.ids = db_array_text(&closing->chosen_ids)};
    if (!dead_letters_begin(closing->db, error) ||
        !dead_letters_visit(closing->db, &filter, take, closing, error) ||
        (closing->redrives && !producer_flush(closing->producer, error)))
        return false;
    struct decision decision = {.action = closing->redrives ? "redrive" : "dismiss",
                                .subject = closing->subject,
                                .note = closing->reason,
                                .payments = closing->closed};
    return dead_letters_close(closing->db, db_array_text(&closing->closed_ids),
                              closing->redrives ? "redriven" : "dismissed", error) &&
           decision_log(closing->db, &decision, error) && db_commit(closing->db, error);
}

void closing_free(struct closing *closing)
{
    producer_close(closing->producer);
    free(closing->corrected);
    buffer_free(&closing->corrected_value);
    totals_free(&closing->money);
    buffer_free(&closing->chosen_ids);
    buffer_free(&closing->closed_ids);
}
