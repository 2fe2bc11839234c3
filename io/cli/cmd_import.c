#include "io/app/import/merge.h"
#include "io/cli/cli.h"
#include "io/sys/output.h"

struct options {
    const char *query;
    bool dry_run;
    const char *reason;
    bool json;
};

#define AT(field) offsetof(struct options, field)

static const struct setting options_table[] = {
    {"query", SETTING_TEXT, AT(query), "SQL",
     .help = "Read this in place of TABLE; it must give that table's column names."},
    {"dry-run", SETTING_SWITCH, AT(dry_run), .help = "Report the same, and change nothing."},
    {"reason", SETTING_TEXT, AT(reason), "TEXT", .help = "Why, for the log of decisions."},
    {"json", SETTING_SWITCH, AT(json), .help = "Print the totals as JSON."},
    {0},
};

struct import {
    const struct options *options;
    const char *table_name; /* NULL: every table that exists */
    struct import_source source;
    struct buffer tables_read;
    struct import_totals totals;
};

static bool read_tables(struct import *import, struct error *error)
{
    for (enum import_table table = 0; (int)table < IMPORT_TABLE_COUNT; table++) {
        const char *name = import_table_name(table);
        bool wanted = text_equal(import->table_name, name);
        if (!import->table_name && !import_source_has(&import->source, table, &wanted, error))
            return false;
        if (!wanted)
            continue;
        if (!import_source_read(&import->source, table, import->options->query, error))
            return false;
        buffer_format(&import->tables_read, "%s%s", import->tables_read.length ? ", " : "", name);
    }
    return import->tables_read.length > 0 ||
           error_set(error,
                     "database \"%s\" has neither payment_records nor processed_events; check "
                     "--source-database, or name one with a --query",
                     PQdb(import->source.db));
}

static bool carry_out(struct import *import, const struct settings *settings, struct error *error)
{
    const struct options *options = import->options;
    const char *database = settings->source_database;
    PGconn *db = db_connect(database ? database : settings->database, error);
    struct import_merge *merge = db ? import_merge_begin(settings, options->dry_run, error) : NULL;
    import->source = (struct import_source){
        .db = db, .settings = settings, .visit = import_merge_add, .context = merge};
    bool ok = merge && read_tables(import, error) &&
              import_merge_finish(merge, import->tables_read.data, options->reason, &import->totals,
                                  error);
    import_merge_destroy(merge);
    PQfinish(db);
    return ok;
}

static void print_totals(const struct import *import)
{
    const struct import_totals *totals = &import->totals;
    const struct {
        const char *key;
        const char *label;
        int64_t count;
    } lines[] = {
        {"read", "Rows read", import->source.read},
        {"succeeded", "Recorded as succeeded", totals->written[STATE_SUCCEEDED]},
        {"unknown", "Recorded as unknown", totals->written[STATE_UNKNOWN]},
        {"imported", "Recorded as imported", totals->written[STATE_IMPORTED]},
        {"replaced", "Of these, over an unpaid row", totals->replaced},
        {"unchanged", "Already in the ledger", totals->unchanged},
        {"unusable", "Unusable rows", import->source.unusable},
        {"contradictions", "Contradictions", totals->contradictions},
    };
    if (import->options->json) {
        json_t *object = json_pack("{sb}", "dry_run", import->options->dry_run);
        for (size_t i = 0; i < COUNT_OF(lines); i++)
            json_object_set_new(object, lines[i].key, json_integer(lines[i].count));
        output_json(object);
        return;
    }
    struct table table = {.align = "lr", .indent = 2};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        TABLE_ROW(&table, lines[i].label, output_count(lines[i].count).text);
    output_line(import->options->dry_run ? "A dry run of %s; nothing was changed." : "Imported %s.",
                import->tables_read.data);
    table_print(&table, stdout);
    table_free(&table);
    if (totals->written[STATE_UNKNOWN] > 0)
        output_line("No worker sends an unknown payment: check each at Stripe, then `chargeonce "
                    "resolve` it.");
}

static enum exit_status run_import(const struct cli_call *call)
{
    struct import import = {.options = call->options,
                            .table_name = call->argument_count ? call->arguments[0] : NULL};
    if ((import.table_name || import.options->query) &&
        !text_equal(import.table_name, import_table_name(IMPORT_PAYMENT_RECORDS)) &&
        !text_equal(import.table_name, import_table_name(IMPORT_PROCESSED_EVENTS)))
        return cli_misuse("name payment_records or processed_events; for a table of another name, "
                          "name the one that it is like and add --query");
    struct error error;
    bool ok = carry_out(&import, call->settings, &error);
    if (ok)
        print_totals(&import);
    buffer_free(&import.tables_read);
    if (!ok)
        return cli_fail(&error);
    int64_t concerns = import.source.unusable + import.totals.contradictions +
                       import.totals.written[STATE_UNKNOWN];
    return concerns > 0 ? EXIT_ATTENTION : EXIT_DONE;
}

const struct cli_command cmd_import = {
    .name = "import",
    .group = CLI_SET_UP,
    .usage = "[TABLE]",
    .summary = "Record what an earlier consumer charged, so that it is not charged again.",
    .description =
        "TABLE is payment_records (order_id, customer_id, amount_cents, status; also currency, "
        "idempotency_key, stripe_charge_id) or processed_events (event_id; also processed_at), in "
        "--source-database. Without TABLE, each that exists is read. An import is one transaction "
        "and can be repeated. It exits 3 after unusable rows, contradictions or new unknown "
        "payments.",
    .options = options_table,
    .options_size = sizeof(struct options),
    .arguments_max = 1,
    .run = run_import,
};
