#include <stdlib.h>
#include <string.h>

#include "core/input/file_reader.h"
#include "core/input/record_writer.h"
#include "core/input/totals_read.h"
#include "io/app/billing/expectation.h"
#include "io/app/billing/source.h"
#include "io/cli/cli.h"
#include "io/kafka/producer.h"
#include "io/ledger/decision.h"
#include "io/ledger/ledger.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/scratch.h"

enum {
    BAD_ROWS_SHOWN = 50
};

struct options {
    const char *run;
    struct text_list expect;
    const char *reason;
};

struct send {
    const struct settings *settings;
    const struct options *options;
    const char *path; /* NULL when a run's totals are only stated */
    struct command_rules rules;
    struct totals stated;

    PGconn *db;
    struct producer *producer;
    struct expectation expectation;
    PGresult *runs;

    /* What is published is what was checked, even if the file changes meanwhile. */
    struct scratch records;
    struct buffer record;

    struct totals payments; /* each id once */
    int64_t rows;
    int64_t bad_rows;
    int64_t repeats;
    int64_t known;
    int64_t in_other_runs;
    char *ignored_columns;
};

static void report_bad_row(struct send *send, const char *place, const struct refusal *refusal)
{
    if (++send->bad_rows > BAD_ROWS_SHOWN)
        return;
    struct error error;
    error_format(&error, "%s: %s: %s", source_name(send->path), place, refusal->reason);
    log_progress(NULL);
    cli_fail(&error);
}

static bool count_row(struct send *send, const struct previewed *row, struct error *error)
{
    const struct command *command = row->command;
    if (row->kind == PREVIEWED_REPEAT) {
        send->repeats++;
        return true;
    }
    totals_add(&send->payments, command->currency, 1, command->amount);
    send->known += row->kind == PREVIEWED_KNOWN;
    if (!command->run_id)
        return true;
    send->in_other_runs += row->in_other_run;
    return expectation_add(&send->expectation, command, error);
}

/* Duplicates are published too: whether a command is charged is decided by the workers alone. */
static bool check_row(void *context, const struct previewed *row, struct error *error)
{
    struct send *send = context;
    struct refusal unwritable;
    send->rows++;
    if (row->kind == PREVIEWED_INVALID || row->kind == PREVIEWED_CONFLICT)
        report_bad_row(send, row->place, row->refusal);
    else if (!record_write(&send->rules, row->command, &send->record, &unwritable))
        report_bad_row(send, row->place, &unwritable);
    if (send->bad_rows > 0)
        return true;
    const char *key = row->command->customer_id;
    return scratch_add(&send->records, key, strlen(key), error) &&
           scratch_add(&send->records, send->record.data, send->record.length, error) &&
           count_row(send, row, error);
}

static bool check_currency(const struct send *send, const char *currency, struct error *error)
{
    const struct total none = {0};
    const struct total *stated = totals_find(&send->stated, currency);
    const struct total *found = totals_find(&send->payments, currency);
    stated = stated ? stated : &none;
    found = found ? found : &none;
    if (stated->count == found->count && stated->amount == found->amount)
        return true;
    return error_set(error,
                     "--expect says %s for %s, but %s holds %s for %s; nothing was published",
                     output_count(stated->count).text, output_money(stated->amount, currency).text,
                     source_name(send->path), output_count(found->count).text,
                     output_money(found->amount, currency).text);
}

static bool check_currencies(const struct send *send, const struct totals *of, struct error *error)
{
    for (size_t i = 0; i < of->currency_count; i++)
        if (!check_currency(send, of->currencies[i].currency, error))
            return false;
    return true;
}

static bool check_file(struct send *send, struct error *error)
{
    struct preview *preview = preview_create(send->db, PREVIEW_FILE, check_row, send);
    bool read = source_read_file(send->settings, send->path, send->options->run, preview,
                                 &send->ignored_columns, error);
    preview_destroy(preview);
    if (!read)
        return error_set(error, "%s; nothing was published", error->message);
    if (send->bad_rows > 0)
        return error_set(error, "bad rows: %s of %s%s; nothing was published",
                         output_count(send->bad_rows).text, output_count(send->rows).text,
                         send->bad_rows > BAD_ROWS_SHOWN ? " (`plan --top N` lists more)" : "");
    return send->stated.currency_count == 0 || (check_currencies(send, &send->stated, error) &&
                                                check_currencies(send, &send->payments, error));
}

static bool publish(struct send *send, struct error *error)
{
    struct buffer key = {0};
    bool read = true;
    int64_t count = 0;
    for (uint64_t position = 0; position < scratch_end(&send->records);) {
        read = scratch_read(&send->records, &position, &key, error) &&
               scratch_read(&send->records, &position, &send->record, error);
        struct message message = {send->settings->topics.items[0], key.data, send->record.data,
                                  send->record.length, NULL};
        if (!read || !producer_publish(send->producer, &message))
            break;
        source_show_progress("Published", ++count);
    }
    buffer_free(&key);
    bool published = read && producer_flush(send->producer, error);
    log_progress(NULL);
    return published || error_set(error,
                                  "%s; part of the file may be published: send it again, which "
                                  "charges nobody twice",
                                  error->message);
}

static bool log_decision(struct send *send, struct error *error)
{
    struct buffer subject = {0};
    if (send->options->run)
        buffer_format(&subject, "run %s", send->options->run);
    struct decision decision = {
        .action = send->path ? "send" : "expect",
        .subject = subject.data,
        .note = send->options->reason,
        .payments = send->path ? send->payments.count : send->stated.count,
    };
    bool logged = decision_log(send->db, &decision, error);
    buffer_free(&subject);
    return logged;
}

/* The expectation is committed first, so what an interruption leaves out shows as never received.
 */
static bool perform(struct send *send, struct error *error)
{
    if (send->path) {
        send->producer = producer_open(send->settings, error);
        if (!send->producer ||
            !producer_check_topic(send->producer, send->settings->topics.items[0], error))
            return false;
    }
    send->expectation.db = send->db = ledger_open(send->settings, error);
    if (!send->db || !expectation_begin(&send->expectation, error))
        return false;
    bool ready = send->path ? check_file(send, error)
                            : expectation_state(&send->expectation, send->options->run,
                                                &send->stated, error);
    if (!ready || !log_decision(send, error))
        return false;
    send->runs = expectation_commit(&send->expectation, error);
    return send->runs && (!send->path || publish(send, error));
}

static void print_file(const struct send *send)
{
    output_line("Published %s to %s.", source_name(send->path), send->settings->topics.items[0]);
    struct table table = {.align = "lrr", .indent = 2};
    for (size_t i = 0; i < send->payments.currency_count; i++) {
        const struct total *total = &send->payments.currencies[i];
        TABLE_ROW(&table, i == 0 ? "Payments" : NULL, output_count(total->count).text,
                  output_money(total->amount, total->currency).text);
    }
    if (send->known > 0)
        TABLE_ROW(&table, "Of these, already in the ledger", output_count(send->known).text);
    if (send->in_other_runs > 0)
        TABLE_ROW(&table, "Of those, under another run or none",
                  output_count(send->in_other_runs).text);
    if (send->repeats > 0)
        TABLE_ROW(&table, "Rows that repeat a payment", output_count(send->repeats).text);
    table_print(&table, stdout);
    table_free(&table);
    if (send->ignored_columns)
        output_line("Ignored columns: %s", send->ignored_columns);
}

static void print_runs(const struct send *send)
{
    const PGresult *runs = send->runs;
    for (int row = 0; row < PQntuples(runs); row++) {
        output_line("Run %s expects %s for %s%s.", db_text(runs, row, 0),
                    output_count_of(db_integer(runs, row, 2), "payment").text,
                    output_money(db_integer(runs, row, 3), db_text(runs, row, 1)).text,
                    db_boolean(runs, row, 4) ? ", as stated" : "");
    }
    if (PQntuples(runs) == 0 && send->options->run)
        output_line("Run %s expects nothing.", send->options->run);
}

static bool read_usage(struct send *send, struct error *error)
{
    const struct options *options = send->options;
    if (!send->path && (!options->run || options->expect.count == 0))
        return error_set(error, "send needs a FILE (- for standard input), or --run and --expect");
    for (size_t i = 0; i < options->expect.count; i++)
        if (!totals_read(&send->stated, options->expect.items[i], error))
            return error_set(error, "--expect %s: %s", options->expect.items[i], error->message);
    return !options->run || file_reader_check_run(options->run, error);
}

static void release(struct send *send)
{
    producer_close(send->producer);
    PQclear(send->runs);
    PQfinish(send->db);
    expectation_free(&send->expectation);
    scratch_free(&send->records);
    buffer_free(&send->record);
    totals_free(&send->stated);
    totals_free(&send->payments);
    free(send->ignored_columns);
}

static enum exit_status run_send(const struct cli_call *call)
{
    struct send send = {
        .settings = call->settings,
        .options = call->options,
        .path = call->argument_count > 0 ? call->arguments[0] : NULL,
        .rules = settings_command_rules(call->settings),
    };
    struct error error;
    enum exit_status status = EXIT_DONE;
    if (!read_usage(&send, &error)) {
        status = cli_misuse("%s", error.message);
    } else if (!perform(&send, &error)) {
        status = cli_fail(&error);
    } else {
        if (send.path)
            print_file(&send);
        print_runs(&send);
    }
    release(&send);
    return status;
}

static const struct setting option_table[] = {
    {"run", SETTING_TEXT, offsetof(struct options, run), "ID",
     .help = "The billing run that the payments belong to."},
    {"expect", SETTING_LIST, offsetof(struct options, expect), "CURRENCY=COUNT:TOTAL",
     .help = "What the file must add up to, in major units: usd=1200:59988.00. Without a file, "
             "what the whole run must."},
    {"reason", SETTING_TEXT, offsetof(struct options, reason), "TEXT",
     .help = "Why, for the log of decisions."},
    {0},
};

const struct cli_command cmd_send = {
    .name = "send",
    .group = CLI_CHARGE,
    .usage = "[FILE]",
    .summary = "Check a CSV or JSON Lines file of payments and publish it.",
    .description = "Nothing is published if a row is bad, and sending a file twice charges nobody "
                   "twice. FILE may be - for standard input. With --run, the payments are added to "
                   "what `status --run` expects.",
    .options = option_table,
    .options_size = sizeof(struct options),
    .arguments_max = 1,
    .run = run_send,
};
