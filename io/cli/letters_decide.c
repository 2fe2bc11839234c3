/* A decision goes through its dead letters twice: to show what it would do, and to do it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/totals.h"
#include "core/input/record_writer.h"
#include "io/app/billing/preview.h"
#include "io/cli/confirm.h"
#include "io/cli/letters.h"
#include "io/kafka/producer.h"
#include "io/ledger/decision.h"
#include "io/sys/output.h"

enum {
    STAYING_SHOWN = 10
};

struct closing {
    const struct letters_call *call;
    bool redrives; /* else it dismisses */
    struct command_rules rules;
    struct command *corrected;
    struct buffer corrected_value;

    /* From the first pass. */
    int64_t chosen;
    int64_t staying;
    struct totals money;
    struct buffer chosen_ids;

    /* From the second. */
    struct producer *producer;
    int64_t closed;
    struct buffer closed_ids;
};

static bool refuse_conflict(void *context, const struct previewed *previewed, struct error *error)
{
    (void)context;
    return previewed->kind != PREVIEWED_CONFLICT ||
           error_set(error, "--command: %s", previewed->refusal->reason);
}

static bool read_correction(struct closing *closing, struct error *error)
{
    const char *text = closing->call->options->command;
    struct command_rules plain = {.currency = closing->rules.currency,
                                  .scope_by_customer = closing->rules.scope_by_customer};
    struct refusal refusal;
    closing->corrected = command_parse(&plain, text, strlen(text), &refusal);
    if (!closing->corrected ||
        !record_write(&closing->rules, closing->corrected, &closing->corrected_value, &refusal))
        return error_set(error, "--command: %s", refusal.reason);
    struct preview *preview =
        preview_create(closing->call->db, PREVIEW_TOPIC, refuse_conflict, NULL);
    bool ok =
        preview_add(preview, "--command", -1, command_copy(closing->corrected), NULL, error) &&
        preview_finish(preview, error);
    preview_destroy(preview);
    return ok;
}

/* NULL when publishing the record again would only make another dead letter. */
static struct command *command_of(const struct closing *closing, const struct letter *letter,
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

static bool choose(void *context, const struct letter *letter, struct error *error)
{
    (void)error;
    struct closing *closing = context;
    struct refusal refusal;
    struct command *command = closing->redrives ? command_of(closing, letter, &refusal) : NULL;
    if (closing->redrives && !command) {
        if (++closing->staying <= STAYING_SHOWN)
            output_line("Dead letter %" PRId64 " stays open: %s", letter->id, refusal.reason);
        return true;
    }
    if (command)
        totals_add(&closing->money, command->currency, 1, command->amount);
    free(command);
    closing->chosen++;
    db_array_add_integer(&closing->chosen_ids, letter->id);
    return true;
}

static bool ask(const struct closing *closing, struct error *error)
{
    struct table table = {.align = "lrr"};
    for (size_t i = 0; i < closing->money.currency_count; i++) {
        const struct total *total = &closing->money.currencies[i];
        TABLE_ROW(&table, i == 0 ? "Commands" : NULL, output_count(total->count).text,
                  output_money(total->amount, total->currency).text);
    }
    table_print(&table, stdout);
    table_free(&table);
    char question[160];
    snprintf(question, sizeof question, "%s %s?", closing->redrives ? "Redrive" : "Dismiss",
             output_count_of(closing->chosen, "dead letter").text);
    return cli_confirm(closing->call->options->yes || closing->call->id_count == 1, question,
                       error);
}

/* The topic that the record came from, as long as workers still read it. */
static const char *topic_of(const struct settings *settings, const struct letter *letter)
{
    for (size_t i = 0; i < settings->topics.count; i++)
        if (text_equal(settings->topics.items[i], letter->topic))
            return letter->topic;
    return settings->topics.items[0];
}

static bool publish(struct closing *closing, const struct letter *letter, struct error *error)
{
    struct refusal refusal;
    struct command *command = command_of(closing, letter, &refusal);
    if (!command)
        return error_set(error, "dead letter %" PRId64 ": %s", letter->id, refusal.reason);
    const struct buffer *corrected = &closing->corrected_value;
    struct message message = {
        .topic = topic_of(closing->call->settings, letter),
        .key = command->customer_id,
        .value = closing->corrected ? corrected->data : letter->value,
        .length = closing->corrected ? corrected->length : letter->length,
    };
    bool queued = producer_publish(closing->producer, &message);
    free(command);
    return queued || producer_flush(closing->producer, error);
}

static bool take(void *context, const struct letter *letter, struct error *error)
{
    struct closing *closing = context;
    closing->closed++;
    db_array_add_integer(&closing->closed_ids, letter->id);
    return !closing->redrives || publish(closing, letter, error);
}

/* A letter closes only after Kafka has its record. Doing it again after a fault makes duplicates,
 * which workers filter. */
static bool apply(struct closing *closing, struct error *error)
{
    const struct letters_call *call = closing->call;
    if (closing->redrives && !(closing->producer = producer_open(call->settings, error)))
        return false;
    struct letter_filter filter = {.ids = db_array_text(&closing->chosen_ids)};
    if (!dead_letters_begin(call->db, error) ||
        !dead_letters_visit(call->db, &filter, take, closing, error) ||
        (closing->redrives && !producer_flush(closing->producer, error)))
        return false;
    struct decision decision = {.action = closing->redrives ? "redrive" : "dismiss",
                                .subject = call->subject,
                                .note = call->options->reason,
                                .payments = closing->closed};
    return dead_letters_close(call->db, db_array_text(&closing->closed_ids),
                              closing->redrives ? "redriven" : "dismissed", error) &&
           decision_log(call->db, &decision, error) && db_script(call->db, "COMMIT", error);
}

static bool decide(struct closing *closing, struct error *error)
{
    const struct letters_call *call = closing->call;
    if ((call->options->command && !read_correction(closing, error)) ||
        !dead_letters_visit(call->db, &call->filter, choose, closing, error))
        return false;
    if (closing->staying > 0)
        output_line("%s cannot be redriven. Pass the workers' new settings to this command too, "
                    "correct one with --command, or dismiss it.",
                    output_count(closing->staying).text);
    if (closing->chosen > 0 && !(ask(closing, error) && apply(closing, error)))
        return false;
    output_line("%s %s.", closing->redrives ? "Redrove" : "Dismissed",
                output_count_of(closing->closed, "dead letter").text);
    return true;
}

static enum exit_status run(const struct letters_call *call, bool redrives)
{
    struct closing closing = {
        .call = call, .redrives = redrives, .rules = settings_command_rules(call->settings)};
    struct error error;
    bool decided = decide(&closing, &error);
    producer_close(closing.producer);
    free(closing.corrected);
    buffer_free(&closing.corrected_value);
    totals_free(&closing.money);
    buffer_free(&closing.chosen_ids);
    buffer_free(&closing.closed_ids);
    return !decided ? cli_fail(&error) : closing.staying > 0 ? EXIT_ATTENTION : EXIT_DONE;
}

enum exit_status letters_redrive(const struct letters_call *call)
{
    return run(call, true);
}

enum exit_status letters_dismiss(const struct letters_call *call)
{
    return run(call, false);
}
