#include "io/app/audit/evidence.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/kafka/scan.h"
#include "io/stripe/client.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"

enum {
    UNUSABLE_LOGGED_MAX = 20,
    PROGRESS_EVERY_MS = 10000,
};

static bool add_record(void *context, const struct scan_record *record, struct error *error)
{
    struct audit_evidence *evidence = context;
    evidence->undated += record->timestamp_ms == 0;
    if (record->timestamp_ms < evidence->since_ms)
        return true;
    struct record_reading reading;
    if (!topic_reader_read(&evidence->topic, &record->content, &reading, error))
        return false;
    struct command *command = reading.command;
    if (command && command->refund_of) {
        free(command);
        return true;
    }
    if (command) {
        evidence->commands++;
        evidence->first_ms = min_i64(evidence->first_ms, record->timestamp_ms);
        audit_add_command(evidence->audit, command, record->timestamp_ms / 1000);
    } else if (reading.kind == RECORD_REFUSED && evidence->unusable++ < UNUSABLE_LOGGED_MAX) {
        log_line(LEVEL_WARN, "audit_unusable", "%s partition %d offset %" PRId64 ": %s",
                 record->topic, record->partition, record->offset, reading.refusal.reason);
    }
    free(command);
    return true;
}

static bool read_topic(struct audit_evidence *evidence, const struct settings *settings,
                       struct error *error)
{
    evidence->topic.settings = settings;
    bool ok = kafka_scan(settings, SCAN_FROM_START, add_record, evidence, error);
    struct error warning;
    if (ok && topic_reader_warns(&evidence->topic, &warning))
        log_line(LEVEL_WARN, "audit_where", "%s", warning.message);
    if (ok && evidence->undated > 0)
        log_line(LEVEL_WARN, "audit_undated", "%s without a timestamp: %s",
                 output_count_of(evidence->undated, "record").text,
                 evidence->since_ms > 0 ? "--since leaves such records out"
                                        : "only --metadata-key can match those to a payment");
    topic_reader_free(&evidence->topic);
    return ok;
}

static void add_payment(void *context, const struct stripe_payment *payment)
{
    struct audit_evidence *evidence = context;
    evidence->payments++;
    evidence->tagged += payment->extra[0] != '\0';
    audit_add_payment(evidence->audit, payment);
}

static bool show_progress(void *context)
{
    struct audit_evidence *evidence = context;
    if (clock_steady_ms() >= evidence->progress_at_ms) {
        evidence->progress_at_ms = clock_steady_ms() + PROGRESS_EVERY_MS;
        log_line(LEVEL_INFO, "audit_progress", "payments listed so far: %s",
                 output_count(evidence->payments).text);
    }
    return true;
}

/* Lists Charges, because every PaymentIntent that was tried shows there too, with its metadata. */
static bool list_payments(struct audit_evidence *evidence, struct stripe_client *stripe,
                          const char *metadata_key, struct error *error)
{
    struct stripe_listing listing = {
        .api = STRIPE_CHARGES,
        .created_from_s = max_i64(evidence->first_ms / 1000 - AUDIT_SKEW_S, 0),
        .limit = 100,
    };
    struct stripe_page page = {
        .extra_key = metadata_key, .visit = add_payment, .context = evidence};
    evidence->progress_at_ms = clock_steady_ms() + PROGRESS_EVERY_MS;
    if (!stripe_client_list(stripe, listing, &page, show_progress, error))
        return error_set(error, "no report, because Stripe's payments could not be listed: %s",
                         error->message);
    if (metadata_key && evidence->payments > 0 && evidence->tagged == 0)
        log_line(LEVEL_WARN, "audit_untagged",
                 "no payment has the metadata field \"%s\"; check --metadata-key", metadata_key);
    return true;
}

/* The topic comes first, so that the listing is the newer of the two. */
bool audit_gather(struct audit_evidence *evidence, const struct settings *settings,
                  const char *metadata_key, struct error *error)
{
    evidence->first_ms = INT64_MAX;
    struct stripe_client *stripe = stripe_client_create(settings, error);
    if (!stripe)
        return false;
    bool ok = read_topic(evidence, settings, error);
    if (ok && evidence->commands == 0)
        ok = error_set(error, "there is no usable command to audit; check %s",
                       evidence->unusable ? "--format, --field and --currency"
                                          : "--topic, --where and --since");
    ok = ok && list_payments(evidence, stripe, metadata_key, error);
    stripe_client_destroy(stripe);
    return ok;
}
