#include "core/base/buffer.h"
#include "io/app/audit/evidence.h"
#include "io/cli/cli.h"
#include "io/cli/time_flag.h"
#include "io/kafka/hidden.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"

struct options {
    const char *metadata_key;
    int64_t window_ms;
    const char *since;
    bool json;
};

#define AT(field) offsetof(struct options, field)

static const struct setting options_table[] = {
    {"metadata-key", SETTING_TEXT, AT(metadata_key), "NAME",
     .help = "The metadata field in which the consumer puts the order id or the event id. "
             "Without it, payments are matched by customer, amount and time."},
    {"window", SETTING_DURATION, AT(window_ms), "TIME", "24h", 1000,
     .help = "How long after a command was published its payment is expected."},
    {"since", SETTING_TEXT, AT(since), "TIME",
     .help = "Only commands from this date, time or duration ago."},
    {"json", SETTING_SWITCH, AT(json), .help = "Print JSON."},
    {0},
};

static const struct {
    const char *key;
    const char *label;
} verdicts[AUDIT_VERDICT_COUNT] = {
    [AUDIT_ONCE] = {"charged_once", "Charged once"},
    [AUDIT_TWICE] = {"charged_twice", "Charged more than once"},
    [AUDIT_REFUNDED] = {"charged_twice_refunded", "Charged more than once, and refunded"},
    [AUDIT_NEVER] = {"never_charged", "Never charged"},
    [AUDIT_UNCLEAR] = {"cannot_tell", "Cannot be told"},
};

struct report {
    int64_t counts[AUDIT_VERDICT_COUNT];
    json_t *object; /* NULL: the tables are filled instead */
    struct table tables[AUDIT_VERDICT_COUNT];
};

static json_t *finding_json(const struct audit_finding *finding)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < finding->stripe_id_count; i++)
        json_array_append_new(ids, json_string(finding->stripe_ids[i]));
    json_t *object = json_pack(
        "{ss ss sI ss sI sI so ss?}", "id", finding->id, "customer", finding->terms.customer_id,
        "amount", (json_int_t)finding->terms.amount, "currency", finding->terms.currency,
        "commands", (json_int_t)finding->commands, "charges", (json_int_t)finding->charges,
        "stripe_ids", ids, "reason", finding->reason);
    if (finding->refunded > 0)
        json_object_set_new(object, "refunded", json_integer(finding->refunded));
    return object;
}

static void add_table_row(struct table *table, const struct audit_finding *finding)
{
    if (table->cell_count == 0) {
        *table = (struct table){.align = "llrrrl", .indent = 2};
        TABLE_ROW(table, "Order", "Customer", "Amount", "Commands", "Charges", "Evidence");
    }
    struct buffer evidence = {0};
    buffer_add_text(&evidence, finding->reason ? finding->reason : "");
    for (size_t i = 0; i < finding->stripe_id_count; i++)
        buffer_format(&evidence, "%s%s",
                      i > 0             ? " "
                      : finding->reason ? ": "
                                        : "",
                      finding->stripe_ids[i]);
    if (finding->refunded > 0)
        buffer_format(&evidence, " (%s refunded)", output_count(finding->refunded).text);
    TABLE_ROW(table, finding->id, finding->terms.customer_id,
              output_money(finding->terms.amount, finding->terms.currency).text,
              output_count(finding->commands).text, output_count(finding->charges).text,
              evidence.data);
    buffer_free(&evidence);
}

static void add_finding(void *context, const struct audit_finding *finding)
{
    struct report *report = context;
    report->counts[finding->verdict]++;
    if (finding->verdict == AUDIT_ONCE)
        return;
    if (report->object)
        json_array_append_new(json_object_get(report->object, verdicts[finding->verdict].key),
                              finding_json(finding));
    else
        add_table_row(&report->tables[finding->verdict], finding);
}

static void report_json(const struct audit_evidence *evidence, struct report *report)
{
    report->object = json_pack("{sI sI sI si}", "commands", (json_int_t)evidence->commands,
                               "unusable_records", (json_int_t)evidence->unusable, "payments",
                               (json_int_t)evidence->payments, verdicts[AUDIT_ONCE].key, 0);
    for (int verdict = AUDIT_TWICE; verdict < AUDIT_VERDICT_COUNT; verdict++)
        json_object_set_new(report->object, verdicts[verdict].key, json_array());
    json_object_set_new(report->object, "left_out", json_integer(evidence->topic.left_out));
    audit_judge(evidence->audit, add_finding, report);
    json_object_set_new(report->object, verdicts[AUDIT_ONCE].key,
                        json_integer(report->counts[AUDIT_ONCE]));
    if (evidence->hidden > 0)
        json_object_set_new(report->object, "hidden_records", json_integer(evidence->hidden));
    output_json(report->object);
}

static void report_tables(const struct audit_evidence *evidence, struct report *report)
{
    audit_judge(evidence->audit, add_finding, report);
    struct table totals = {.align = "lr", .indent = 2};
    for (int verdict = 0; verdict < AUDIT_VERDICT_COUNT; verdict++) {
        TABLE_ROW(&totals, verdicts[verdict].label, output_count(report->counts[verdict]).text);
        if (report->tables[verdict].cell_count == 0)
            continue;
        output_line("%s", verdicts[verdict].label);
        table_print(&report->tables[verdict], stdout);
        table_free(&report->tables[verdict]);
        putchar('\n');
    }
    if (evidence->unusable > 0)
        TABLE_ROW(&totals, "Unusable records", output_count(evidence->unusable).text);
    if (evidence->topic.left_out > 0)
        TABLE_ROW(&totals, "Left out by --where", output_count(evidence->topic.left_out).text);
    if (evidence->hidden > 0)
        TABLE_ROW(&totals, "Hidden by an open transaction", output_count(evidence->hidden).text);
    output_line("Commands: %s, from %s on. Payments at Stripe: %s.",
                output_count(evidence->commands).text, output_time(evidence->first_ms).text,
                output_count(evidence->payments).text);
    table_print(&totals, stdout);
    table_free(&totals);
}

static bool note_hidden(const struct settings *settings, int64_t *records, struct error *error)
{
    struct hidden hidden;
    if (!hidden_find(settings, &hidden, error))
        return false;
    if (hidden.records > 0)
        log_line(LEVEL_WARN, "open_transaction", "%s", hidden.warning.message);
    *records = hidden.records;
    return true;
}

static enum exit_status run_audit(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct audit_evidence evidence = {0};
    struct error error;
    if (options->since &&
        !time_flag_parse("--since", options->since, clock_unix_ms(), &evidence.since_ms, &error))
        return cli_misuse("%s", error.message);
    evidence.audit = audit_create((struct audit_rules){
        .by_metadata = options->metadata_key != NULL,
        .scope_by_customer = call->settings->id_scope == ID_SCOPE_CUSTOMER,
        .window_s = options->window_ms / 1000,
    });
    struct report report = {0};
    bool ok = note_hidden(call->settings, &evidence.hidden, &error) &&
              audit_gather(&evidence, call->settings, options->metadata_key, &error);
    if (ok)
        (options->json ? report_json : report_tables)(&evidence, &report);
    audit_destroy(evidence.audit);
    if (!ok) {
        enum exit_status failed = cli_fail(&error);
        return evidence.hidden > 0 && evidence.commands == 0 ? EXIT_ATTENTION : failed;
    }
    int64_t concerns = report.counts[AUDIT_TWICE] + report.counts[AUDIT_NEVER] +
                       report.counts[AUDIT_UNCLEAR] + evidence.unusable;
    return concerns + evidence.hidden > 0 ? EXIT_ATTENTION : EXIT_DONE;
}

const struct cli_command cmd_audit = {
    .name = "audit",
    .group = CLI_CHECK,
    .summary = "Find what another consumer charged twice, or never.",
    .description = "Compares the topic with Stripe's payments. It only reads: it needs no ledger, "
                   "joins no group, and a Stripe key that may read Charges is enough. Exits 3 "
                   "unless every order was charged once, or its surplus refunded.",
    .options = options_table,
    .options_size = sizeof(struct options),
    .run = run_audit,
};
