#include "io/app/import/import.h"
#include "io/cli/cli.h"
#include "io/sys/output.h"

struct options {
    struct import import;
    bool json;
};

#define AT(field) offsetof(struct options, field)

static const struct setting options_table[] = {
    {"query", SETTING_TEXT, AT(import.query), "SQL",
     .help = "Read this in place of TABLE; it must give that table's column names."},
    {"dry-run", SETTING_SWITCH, AT(import.dry_run), .help = "Report the same, and change nothing."},
    {"reason", SETTING_TEXT, AT(import.reason), "TEXT", .help = "Why, for the log of decisions."},
    {"json", SETTING_SWITCH, AT(json), .help = "Print the totals as JSON."},
    {0},
};

static void print_totals(const struct import *import, bool json)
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
    if (json) {
        json_t *object = json_pack("{sb}", "dry_run", import->dry_run);
        for (size_t i = 0; i < COUNT_OF(lines); i++)
            json_object_set_new(object, lines[i].key, json_integer(lines[i].count));
        output_json(object);
        return;
    }
    struct table table = {.align = "lr", .indent = 2};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        TABLE_ROW(&table, lines[i].label, output_count(lines[i].count).text);
    output_line(import->dry_run ? "A dry run of %s; nothing was changed." : "Imported %s.",
                import->tables_read.data);
    table_print(&table, stdout);
    table_free(&table);
    if (totals->written[STATE_UNKNOWN] > 0)
        output_line("No worker sends an unknown payment: check each at Stripe, then `chargeonce "
                    "resolve` it.");
}

static enum exit_status run_import(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct import import = options->import;
    import.table_name = call->argument_count ? call->arguments[0] : NULL;
    if ((import.table_name || import.query) &&
        !text_equal(import.table_name, import_table_name(IMPORT_PAYMENT_RECORDS)) &&
        !text_equal(import.table_name, import_table_name(IMPORT_PROCESSED_EVENTS)))
        return cli_misuse("name payment_records or processed_events; for a table of another name, "
                          "name the one that it is like and add --query");
    struct error error;
    bool ok = import_run(&import, call->settings, &error);
    if (ok)
        print_totals(&import, options->json);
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
