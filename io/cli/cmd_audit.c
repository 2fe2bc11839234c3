#include <inttypes.h>
#include <stdlib.h>

#include "core/audit/audit.h"
#include "io/cli/cli.h"
#include "io/cli/time_flag.h"
#include "io/kafka/scan.h"
#include "io/stripe/client.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"

enum {
    UNUSABLE_LOGGED_MAX = 20,
    PROGRESS_EVERY_MS = 10000,
};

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
    [AUDIT_NEVER] = {"never_charged", "Never charged"},
    [AUDIT_UNCLEAR] = {"cannot_tell", "Cannot be told"},
};

struct survey {
    struct audit *audit;
    struct command_rules rules;
    int64_t since_ms;
    int64_t first_ms; /* of the oldest command */
    int64_t commands;
    int64_t unusable;
    int64_t payments;
    int64_t tagged;
    int64_t progress_at_ms;
};

static bool add_record(void *context, const struct scan_record *record, struct error *error)
{
    struct survey *survey = context;
    if (record->timestamp_ms < 0)
        return error_set(error, "%s partition %d offset %" PRId64 " has no timestamp to match by",
                         record->topic, record->partition, record->offset);
    if (!record->value || record->timestamp_ms < survey->since_ms)
        return true;
    struct refusal refusal;
    struct command *command =
        command_parse(&survey->rules, record->value, record->length, &refusal);
    if (command) {
        survey->commands++;
        survey->first_ms = min_i64(survey->first_ms, record->timestamp_ms);
        audit_add_command(survey->audit, command, record->timestamp_ms / 1000);
    } else if (survey->unusable++ < UNUSABLE_LOGGED_MAX) {
        log_line(LEVEL_WARN, "audit_unusable", "%s partition %d offset %" PRId64 ": %s",
                 record->topic, record->partition, record->offset, refusal.reason);
    }
    free(command);
    return true;
}

static void add_payment(void *context, const struct stripe_payment *payment)
{
    struct survey *survey = context;
    survey->payments++;
    survey->tagged += payment->extra[0] != '\0';
    audit_add_payment(survey->audit, payment);
}

static bool show_progress(void *context)
{
    struct survey *survey = context;
    if (clock_steady_ms() >= survey->progress_at_ms) {
        survey->progress_at_ms = clock_steady_ms() + PROGRESS_EVERY_MS;
        log_line(LEVEL_INFO, "audit_progress", "payments listed so far: %s",
                 output_count(survey->payments).text);
    }
    return true;
}

/* Lists Charges, because every PaymentIntent that was tried shows there too, with its metadata. */
static bool list_payments(struct survey *survey, struct stripe_client *stripe,
                          const char *metadata_key, struct error *error)
{
    struct stripe_listing listing = {
        .api = STRIPE_CHARGES,
        .created_from_s = max_i64(survey->first_ms / 1000 - AUDIT_SKEW_S, 0),
        .limit = 100,
    };
    struct stripe_page page = {.extra_key = metadata_key, .visit = add_payment, .context = survey};
    survey->progress_at_ms = clock_steady_ms() + PROGRESS_EVERY_MS;
    if (!stripe_client_list(stripe, listing, &page, show_progress, error))
        return error_set(error, "no report, because Stripe's payments could not be listed: %s",
                         error->message);
    if (metadata_key && survey->payments > 0 && survey->tagged == 0)
        log_line(LEVEL_WARN, "audit_untagged",
                 "no payment has the metadata field \"%s\"; check --metadata-key", metadata_key);
    return true;
}

/* The topic comes first, so that the listing is the newer of the two. */
static bool gather(struct survey *survey, const struct cli_call *call, struct error *error)
{
    const struct options *options = call->options;
    struct stripe_client *stripe = stripe_client_create(call->settings, error);
    if (!stripe)
        return false;
    bool ok = kafka_scan(call->settings, SCAN_FROM_START, add_record, survey, error);
    if (ok && survey->commands == 0)
        ok = error_set(error, "there is no usable command to audit; check %s",
                       survey->unusable ? "--format, --field and --currency"
                                        : "--topic and --since");
    ok = ok && list_payments(survey, stripe, options->metadata_key, error);
    stripe_client_destroy(stripe);
    return ok;
}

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
    return json_pack("{ss ss sI ss sI sI so ss?}", "id", finding->id, "customer",
                     finding->terms.customer_id, "amount", (json_int_t)finding->terms.amount,
                     "currency", finding->terms.currency, "commands", (json_int_t)finding->commands,
                     "charges", (json_int_t)finding->charges, "stripe_ids", ids, "reason",
                     finding->reason);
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

static void report_json(const struct survey *survey, struct report *report)
{
    report->object = json_pack("{sI sI sI si}", "commands", (json_int_t)survey->commands,
                               "unusable_records", (json_int_t)survey->unusable, "payments",
                               (json_int_t)survey->payments, verdicts[AUDIT_ONCE].key, 0);
    for (int verdict = AUDIT_TWICE; verdict < AUDIT_VERDICT_COUNT; verdict++)
        json_object_set_new(report->object, verdicts[verdict].key, json_array());
    audit_judge(survey->audit, add_finding, report);
    json_object_set_new(report->object, verdicts[AUDIT_ONCE].key,
                        json_integer(report->counts[AUDIT_ONCE]));
    output_json(report->object);
}

static void report_tables(const struct survey *survey, struct report *report)
{
    audit_judge(survey->audit, add_finding, report);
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
    if (survey->unusable > 0)
        TABLE_ROW(&totals, "Unusable records", output_count(survey->unusable).text);
    output_line("Commands: %s, from %s on. Payments at Stripe: %s.",
                output_count(survey->commands).text, output_time(survey->first_ms).text,
                output_count(survey->payments).text);
    table_print(&totals, stdout);
    table_free(&totals);
}

static enum exit_status run_audit(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct survey survey = {.rules = settings_command_rules(call->settings), .first_ms = INT64_MAX};
    struct error error;
    if (options->since &&
        !time_flag_parse("--since", options->since, clock_unix_ms(), &survey.since_ms, &error))
        return cli_misuse("%s", error.message);
    survey.audit = audit_create((struct audit_rules){
        .by_metadata = options->metadata_key != NULL,
        .scope_by_customer = survey.rules.scope_by_customer,
        .window_s = options->window_ms / 1000,
    });
    struct report report = {0};
    bool ok = gather(&survey, call, &error);
    if (ok)
        (options->json ? report_json : report_tables)(&survey, &report);
    audit_destroy(survey.audit);
    if (!ok)
        return cli_fail(&error);
    int64_t concerns = report.counts[AUDIT_TWICE] + report.counts[AUDIT_NEVER] +
                       report.counts[AUDIT_UNCLEAR] + survey.unusable;
    return concerns > 0 ? EXIT_ATTENTION : EXIT_DONE;
}

const struct cli_command cmd_audit = {
    .name = "audit",
    .group = CLI_CHECK,
    .summary = "Find what another consumer charged twice, or never.",
    .description = "Compares the topic with Stripe's payments. It only reads: it needs no ledger, "
                   "joins no group, and a Stripe key that may read Charges is enough. Exits 3 "
                   "unless every order was charged once.",
    .options = options_table,
    .options_size = sizeof(struct options),
    .run = run_audit,
};
