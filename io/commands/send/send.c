#include "io/commands/send/send.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/text_table.h"
#include "core/records/record_read.h"
#include "core/records/record_writer.h"
#include "io/commands/billing/billing.sql.h"
#include "io/commands/billing/source.h"
#include "io/kafka/producer.h"
#include "io/ledger/approval.h"
#include "io/ledger/ledger.h"
#include "io/ledger/rows.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"
#include "io/sys/scratch.h"

enum {
    BAD_ROWS_SHOWN = 50,
    EXPECTED_BATCH_SIZE = 5000,
};

/* Payments that are yet to be written to chargeonce.expected_payments, as SQL arrays. */
struct expected_batch {
    struct buffer ids;
    struct buffer runs;
    struct buffer customers;
    struct buffer currencies;
    struct buffer amounts;
    struct buffer options;
    size_t count;
};

/* What a `send` needs only while it runs. */
struct sender {
    struct send *send;
    struct command_rules rules;
    PGconn *db;
    struct producer *producer;
    struct text_table named_runs; /* each value is its own key */
    struct buffer runs;           /* the same, as an SQL array */
    struct buffer subject;        /* and for the decision, by which `approve` finds it */
    struct expected_batch expected;
    /* The checked records wait here, so what is published is what was checked, even if the file
     * changes meanwhile. */
    struct scratch records;
    struct buffer record;
};

static void name_run(struct sender *sender, const char *run_id)
{
    if (text_table_get(&sender->named_runs, run_id))
        return;
    char *copy = must_copy(run_id);
    text_table_add(&sender->named_runs, copy, copy);
    db_array_add(&sender->runs, run_id);
    buffer_format(&sender->subject, "%srun %s", sender->subject.length > 0 ? ", " : "", run_id);
}

static void free_batch(struct expected_batch *batch)
{
    buffer_free(&batch->ids);
    buffer_free(&batch->runs);
    buffer_free(&batch->customers);
    buffer_free(&batch->currencies);
    buffer_free(&batch->amounts);
    buffer_free(&batch->options);
    *batch = (struct expected_batch){0};
}

static bool write_batch(PGconn *db, struct expected_batch *batch, struct error *error)
{
    bool ok = db_run(
        db,
        SQL(expectations_add, .ids = db_array_text(&batch->ids),
            .runs = db_array_text(&batch->runs), .customers = db_array_text(&batch->customers),
            .currencies = db_array_text(&batch->currencies),
            .amounts = db_array_text(&batch->amounts), .options = db_array_text(&batch->options)),
        error);
    free_batch(batch);
    return ok;
}

static bool expect_payment(struct sender *sender, const struct command *command,
                           struct error *error)
{
    struct expected_batch *batch = &sender->expected;
    if (command->run_id)
        name_run(sender, command->run_id);
    db_array_add(&batch->ids, command->id);
    db_array_add(&batch->runs, command->run_id ? command->run_id : "");
    db_array_add(&batch->customers, command->customer_id);
    db_array_add(&batch->currencies, command->currency);
    db_array_add_integer(&batch->amounts, command->amount);
    db_array_add(&batch->options, command->options);
    return ++batch->count < EXPECTED_BATCH_SIZE || write_batch(sender->db, batch, error);
}

static bool expect_stated_totals(struct sender *sender, struct error *error)
{
    const struct send *send = sender->send;
    name_run(sender, send->run);
    for (size_t i = 0; i < send->stated.totals.currency_count; i++) {
        const struct total *total = &send->stated.totals.currencies[i];
        if (!db_run(sender->db,
                    SQL(expectations_state, .run_id = send->run, .currency = total->currency,
                        .count = db_number(total->count).text,
                        .amount = db_number(total->amount).text),
                    error))
            return false;
    }
    return true;
}

/* Counts the named runs again, with this file, and reads their totals. */
static bool count_runs(struct sender *sender, struct error *error)
{
    static const struct row_field fields[] = {
        ROW_FIELD(struct run_total, run_id),    ROW_FIELD(struct run_total, currency),
        ROW_FIELD(struct run_total, count),     ROW_FIELD(struct run_total, amount),
        ROW_FIELD(struct run_total, is_stated), {0},
    };
    struct send *send = sender->send;
    const char *runs = db_array_text(&sender->runs);
    if (!write_batch(sender->db, &sender->expected, error) ||
        !db_run(sender->db, SQL(expectations_forget, .runs = runs), error) ||
        !db_run(sender->db, SQL(expectations_count, .runs = runs), error))
        return false;
    send->run_total_rows = db_query(sender->db, SQL(expectations_totals, .runs = runs), error);
    send->run_total_count = (size_t)PQntuples(send->run_total_rows);
    send->run_totals = must_alloc(send->run_total_count, sizeof *send->run_totals);
    for (size_t i = 0; i < send->run_total_count; i++)
        row_read(send->run_total_rows, (int)i, fields, &send->run_totals[i]);
    return send->run_total_rows != NULL;
}

static void report_bad_row(struct send *send, const char *place, const struct refusal *refusal)
{
    if (++send->bad_rows > BAD_ROWS_SHOWN)
        return;
    struct error problem;
    error_format(&problem, "%s: %s: %s", source_name(send->path), place, refusal->reason);
    send->tell_bad_row(&problem);
}

static bool count_row(struct sender *sender, const struct previewed *row, struct error *error)
{
    struct send *send = sender->send;
    const struct command *command = row->command;
    if (row->kind == PREVIEWED_REPEAT) {
        send->repeats++;
        return true;
    }
    totals_add(&send->payments, command->currency, 1, command->amount);
    digest_add(&send->digest, command->id, command->customer_id, command->amount, command->currency,
               command->options);
    send->known += row->kind == PREVIEWED_KNOWN;
    if (!command->run_id && send->needs_approval)
        return error_set(
            error, "this ledger asks for approval, which is given to a run; name one with --run");
    /* Without a run there are no books: the row only shows a later file what no worker has read. */
    if (!command->run_id && row->kind == PREVIEWED_KNOWN)
        return true;
    send->in_other_runs += row->in_other_run;
    return expect_payment(sender, command, error);
}

/* Duplicates are published too: whether a command is charged is decided by the workers alone. */
static bool check_row(void *context, const struct previewed *row, struct error *error)
{
    struct sender *sender = context;
    struct send *send = sender->send;
    struct refusal unwritable;
    send->rows++;
    if (row->kind == PREVIEWED_INVALID || row->kind == PREVIEWED_CONFLICT)
        report_bad_row(send, row->place, row->refusal);
    else if (!record_write(&sender->rules, row->command, &sender->record, &unwritable))
        report_bad_row(send, row->place, &unwritable);
    if (send->bad_rows > 0)
        return true;
    const char *key = row->command->customer_id;
    return scratch_add(&sender->records, key, strlen(key), error) &&
           scratch_add(&sender->records, sender->record.data, sender->record.length, error) &&
           count_row(sender, row, error);
}

static bool check_file(struct sender *sender, struct error *error)
{
    struct send *send = sender->send;
    struct preview *preview = preview_create(sender->db, PREVIEW_FILE, check_row, sender);
    bool read =
        source_read_file(send->settings, send->path, send->run, preview, &send->notes, error);
    preview_destroy(preview);
    if (!read)
        return error_set(error, "%s; nothing was published", error->message);
    if (send->bad_rows > 0)
        return error_set(error, "bad rows: %s of %s%s; nothing was published",
                         output_count(send->bad_rows).text, output_count(send->rows).text,
                         send->bad_rows > BAD_ROWS_SHOWN ? " (`plan --top N` lists more)" : "");
    if (!stated_check(&send->stated, &send->payments, &send->digest, source_name(send->path),
                      error))
        return error_set(error, "%s; nothing was published", error->message);
    send->is_in_doubt = !doubts_allow(&send->notes.doubts, error);
    return !send->is_in_doubt || error_set(error, "%s; nothing was published", error->message);
}

static bool publish(struct sender *sender, struct error *error)
{
    const char *topic = sender->send->settings->topics.items[0];
    struct buffer key = {0};
    bool read = true;
    int64_t count = 0;
    producer_add_header(sender->producer, (struct header){RECORD_OWN_NAMES_HEADER, "1", 1});
    for (uint64_t position = 0; position < scratch_end(&sender->records);) {
        read = scratch_read(&sender->records, &position, &key, error) &&
               scratch_read(&sender->records, &position, &sender->record, error);
        struct message message = {topic, key.data, sender->record.data, sender->record.length,
                                  NULL};
        if (!read || !producer_publish(sender->producer, &message))
            break;
        progress_count("Published", ++count);
    }
    buffer_free(&key);
    bool published = read && producer_flush(sender->producer, error);
    progress_show(NULL);
    return published || error_set(error,
                                  "%s; part of the file may be published: send it again, which "
                                  "charges nobody twice",
                                  error->message);
}

static bool log_decision(struct sender *sender, struct error *error)
{
    const struct send *send = sender->send;
    if (send->run && sender->subject.length == 0)
        buffer_format(&sender->subject, "run %s", send->run);
    const char *accepted[DOUBT_COUNT];
    struct digest_text digest = digest_text(&send->digest);
    struct decision decision = {
        .action = send->path ? "send" : "expect",
        .subject = sender->subject.data,
        .note = send->reason,
        .payments = send->path ? send->payments.count : send->stated.totals.count,
        .accepted = accepted,
        .accepted_count = doubts_list_accepted(&send->notes.doubts, accepted),
        .digest = send->path ? digest.text : NULL,
        .money = send->path ? &send->payments : &send->stated.totals,
    };
    return decision_log(sender->db, &decision, error);
}

static bool open_topic(struct sender *sender, struct error *error)
{
    const struct settings *settings = sender->send->settings;
    sender->producer = producer_open(settings, error);
    if (!sender->producer ||
        !producer_check_topic(sender->producer, settings->topics.items[0], error))
        return false;
    if (producer_finds_compaction(sender->producer, settings->topics.items[0]))
        doubts_add(&sender->send->notes.doubts, DOUBT_COMPACTION, 0,
                   "%s is compacted, so a customer's later payment can replace an earlier one "
                   "before it is read",
                   settings->topics.items[0]);
    return true;
}

/* What the runs expect is committed before anything is published, so the payments that an
 * interruption leaves out show in `status` as never received. After a failure, closing the
 * connection rolls the transaction back. */
static bool record_and_publish(struct sender *sender, struct error *error)
{
    struct send *send = sender->send;
    if (send->path && !open_topic(sender, error))
        return false;
    PGconn *db = sender->db = ledger_open(send->settings, error);
    if (!db || !approval_is_on(db, &send->needs_approval, error) ||
        !db_script(db, sql_expectations_begin, error))
        return false;
    bool is_ready = send->path ? check_file(sender, error) && send->agrees(send, error)
                               : expect_stated_totals(sender, error);
    return is_ready && log_decision(sender, error) && count_runs(sender, error) &&
           db_commit(db, error) && (!send->prepare || send->prepare(send, error)) &&
           (!send->path || publish(sender, error));
}

bool send_perform(struct send *send, struct error *error)
{
    struct sender sender = {.send = send, .rules = settings_command_rules(send->settings)};
    bool ok = record_and_publish(&sender, error);
    producer_close(sender.producer);
    PQfinish(sender.db);
    text_table_free_with_values(&sender.named_runs);
    buffer_free(&sender.runs);
    buffer_free(&sender.subject);
    free_batch(&sender.expected);
    scratch_free(&sender.records);
    buffer_free(&sender.record);
    return ok;
}

void send_free(struct send *send)
{
    free(send->run_totals);
    PQclear(send->run_total_rows);
    totals_free(&send->stated.totals);
    totals_free(&send->payments);
    file_notes_free(&send->notes);
}
