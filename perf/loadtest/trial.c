#include "perf/loadtest/trial.h"

#include <math.h>

#include "io/commands/billing/remarks.h"
#include "io/commands/report/document.h"
#include "io/sys/log.h"
#include "perf/loadtest/bottleneck.h"
#include "perf/loadtest/drive.h"
#include "perf/loadtest/evidence.h"
#include "perf/loadtest/interrupt.h"

struct trial {
    const struct plan *plan;
    struct workload workload;
    struct rig rig;
    struct observations seen;
    json_t *summary;
    json_t *money;
    json_t *times;
};

static double share(int64_t part, int64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : 0;
}

/* To a tenth, or null when there is nothing to divide by. */
static json_t *ratio(int64_t part, int64_t whole)
{
    return whole > 0 ? json_real(round(share(part, whole) * 10) / 10) : json_null();
}

static int64_t charging_ms(const struct trial *trial)
{
    return document_integer(trial->summary, "last_charge_ms") -
           document_integer(trial->summary, "first_charge_ms");
}

static bool concurrency_follows_rate(const struct settings *settings)
{
    return !settings->has_concurrency && (settings->stripe_rate || settings->stripe_endpoint_rate);
}

static json_t *describe_setup(const struct trial *trial)
{
    const struct plan *plan = trial->plan;
    const struct settings *settings = &trial->rig.settings;
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"commands", trial->workload.count},
        {"arrival_rate", plan->arrival_rate},
        {"seed", plan->seed},
        {"workers", plan->workers},
        {"partitions", trial->rig.partitions},
        {"concurrency", settings->concurrency},
        {"batch_size", settings->batch_size},
        {"stripe_rate", plan->stripe_rate},
        {"stripe_endpoint_rate", plan->stripe_endpoint_rate},
        {"stub_latency_ms", plan->stub_latency_ms},
        {"stub_spread_ms", plan->stub_spread_ms},
        {"stub_limit", plan->stub_limit},
        {"stub_endpoint_limit", plan->stub_endpoint_limit},
    };
    json_t *setup = json_pack("{ss ss sb ss? sb}", "kafka", plan->brokers ? "own" : "embedded",
                              "postgresql", plan->database ? "own" : "embedded", "tls", plan->tls,
                              "stub_faults", plan->stub_faults, "concurrency_follows_rate",
                              concurrency_follows_rate(settings));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        json_object_set_new(setup, numbers[i].name, json_integer(numbers[i].value));
    return setup;
}

static json_t *describe_limit(const struct trial *trial)
{
    const struct plan *plan = trial->plan;
    const struct observations *seen = &trial->seen;
    const struct settings *settings = &trial->rig.settings;
    struct pace pace = {
        .seconds = share(charging_ms(trial), 1000),
        .requests = (double)document_integer(trial->summary, "requests"),
        .rate_limited = (double)document_integer(trial->summary, "rate_limited"),
        .creates = (double)document_integer(trial->summary, "creates"),
        .attempts = (double)stub_attempts(trial->summary),
        .busiest_customer_payments =
            (double)document_integer(trial->times, "busiest_customer_payments"),
        .concurrency = concurrency_follows_rate(settings)
                           ? 0
                           : (double)(settings->concurrency * plan->workers),
        .worker_cpu_s = share(seen->cpu.workers_us, plan->workers * 1000000),
        .stub_cpu_s = share(seen->cpu.stub_us, 1000000),
        .machine_busy = share(seen->machine.busy, seen->machine.total),
        .active_statements = share(seen->active_statements, seen->looks),
        .arrival_seconds = share(trial->workload.count, plan->arrival_rate),
    };
    struct bottleneck limit = bottleneck_find(plan, &pace);
    return json_pack("{ss ss so}", "stage", limit.stage, "reason", limit.reason,
                     "machine_busy_percent", ratio(seen->machine.busy * 100, seen->machine.total));
}

static json_t *describe_cpu(const struct trial *trial, int64_t charges)
{
    const struct cpu_times *cpu = &trial->seen.cpu;
    return json_pack("{so so so}", "workers", ratio(cpu->workers_us, charges), "stub",
                     ratio(cpu->stub_us, charges), "postgresql",
                     ratio(cpu->postgres_us, trial->rig.database.postmaster ? charges : 0));
}

static json_t *describe_kill(const struct observations *seen)
{
    return seen->killed ? json_pack("{sI sI}", "after_charges", (json_int_t)seen->charges_at_kill,
                                    "in_doubt", (json_int_t)seen->in_doubt_at_kill)
                        : json_null();
}

static json_t *describe_stub(const json_t *summary)
{
    static const char *const names[] = {
        "requests",     "creates",       "reads",          "replays",
        "rate_limited", "key_conflicts", "peak_in_flight", "peak_customer_creates",
        "endpoints"};
    json_t *counts = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_set(counts, names[i], json_object_get(summary, names[i]));
    return counts;
}

static json_t *describe(const struct trial *trial)
{
    const struct observations *seen = &trial->seen;
    int64_t charges = document_integer(trial->summary, "charges");
    json_t *report = json_object();
    json_object_set_new(report, "setup", describe_setup(trial));
    json_object_set_new(report, "charges", json_integer(charges));
    json_object_set_new(report, "seconds", json_real(share(charging_ms(trial), 1000)));
    json_object_set_new(report, "charges_per_second",
                        ratio((charges - 1) * 1000, charging_ms(trial)));
    json_object_set_new(report, "attempts_per_second",
                        ratio((stub_attempts(trial->summary) - 1) * 1000, charging_ms(trial)));
    json_object_set_new(report, "cpu_us_per_charge", describe_cpu(trial, charges));
    json_object_set_new(report, "peak_rss_bytes",
                        json_pack("{sI sI}", "worker", (json_int_t)seen->worker_peak_bytes, "stub",
                                  (json_int_t)seen->stub_peak_bytes));
    json_object_set_new(report, "stub", describe_stub(trial->summary));
    json_object_set_new(report, "limit", describe_limit(trial));
    json_object_set_new(report, "kill", describe_kill(seen));
    json_object_set(report, "money", trial->money);
    json_object_update(report, trial->times);
    return report;
}

static bool judge(struct trial *trial, struct error *error)
{
    struct rig *rig = &trial->rig;
    if (trial->seen.gave_up)
        log_line(LEVEL_WARN, "trial_stalled", "payments are open, and nothing moves any more");
    log_line(LEVEL_INFO, "trial_check", "comparing the commands, the ledger and the stub");
    trial->summary = stub_summary(&rig->stub, error);
    if (!trial->summary || !evidence_load(rig, &trial->workload, error))
        return false;
    trial->money = evidence_money(rig, document_integer(trial->summary, "declines"), error);
    if (!trial->money || !interrupt_check(error))
        return false;
    trial->times = evidence_times(rig, trial->seen.origin_ms, trial->plan->arrival_rate, error);
    return trial->times != NULL;
}

static void log_remarks(const struct file_notes *notes)
{
    json_t *lines = remarks_lines(notes, false);
    for (size_t i = 0; i < json_array_size(lines); i++)
        log_line(LEVEL_INFO, "file_remark", "%s", json_string_value(json_array_get(lines, i)));
    json_decref(lines);
}

json_t *trial_run(const struct plan *plan, const struct settings *reading,
                  const struct settings *tuning, struct error *error)
{
    struct trial trial = {.plan = plan};
    json_t *report = NULL;
    if (workload_load(&trial.workload, plan, reading, error)) {
        log_remarks(&trial.workload.notes);
        interrupt_catch();
        if (rig_open(&trial.rig, &trial.workload, tuning, error) &&
            drive(&trial.rig, &trial.workload, &trial.seen, error) && judge(&trial, error))
            report = describe(&trial);
        rig_close(&trial.rig);
    }
    json_decref(trial.times);
    json_decref(trial.money);
    json_decref(trial.summary);
    workload_free(&trial.workload);
    return report;
}

enum exit_status trial_status(const json_t *report)
{
    const json_t *money = json_object_get(report, "money");
    const json_t *states = json_object_get(money, "states");
    if (!json_is_true(json_object_get(money, "agrees")))
        return EXIT_FAILED;
    bool is_clean = document_integer(states, "succeeded") > 0 &&
                    !document_integer(states, "held") && !document_integer(states, "rejected") &&
                    !document_integer(states, "unknown");
    return is_clean ? EXIT_DONE : EXIT_ATTENTION;
}
