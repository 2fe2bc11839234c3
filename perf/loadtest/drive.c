#include "perf/loadtest/drive.h"

#include <signal.h>
#include <stdlib.h>

#include "io/commands/report/document.h"
#include "io/ledger/rows.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"
#include "perf/loadtest/feed.h"
#include "perf/loadtest/interrupt.h"
#include "perf/loadtest/trial.sql.h"

enum {
    LOOK_EVERY_MS = 100,
    JOIN_TIMEOUT_MS = 60000,
    STOP_TIMEOUT_MS = 15000,
    KILL_AT_PERCENT = 40,
};

/* One look at the stub and the ledger. */
struct look {
    int64_t charges;
    int64_t outcomes; /* at the stub */
    int64_t unanswered;
    int64_t records_finished;
    int64_t workers_reading;
    int64_t active_statements;
    const char *pause; /* its detail, borrowed while look_at_ledger runs; NULL when there is none */
    int64_t open_rows; /* counted only once every record is finished; else -1 */
    struct machine_time machine;
};

struct driver {
    struct rig *rig;
    const struct workload *workload;
    const struct plan *plan;
    struct observations *seen;
    struct feed feed;
    struct child *workers;
    int64_t killed_cpu_us;
    char *trap_id; /* the workers are killed once the stub has charged this payment */
};

static bool start_workers(struct driver *driver, struct error *error)
{
    for (int64_t i = 0; i < driver->plan->workers; i++)
        if (!rig_start_worker(driver->rig, &driver->workers[i], i + 1, error))
            return false;
    return true;
}

static bool check_processes(struct driver *driver, struct error *error)
{
    for (int64_t i = 0; i < driver->plan->workers; i++)
        if (!child_is_running(&driver->workers[i]))
            return child_explain(&driver->workers[i], error);
    return feed_check(&driver->feed, error);
}

static bool count_rows(const struct driver *driver, const char *states, int64_t *count,
                       struct error *error)
{
    return db_read_integer(driver->rig->database.db, SQL(trial_count_payments, .states = states),
                           count, error);
}

static bool look_at_ledger(const struct driver *driver, struct look *look, struct error *error)
{
    static const struct row_field fields[] = {
        ROW_FIELD(struct look, records_finished),
        ROW_FIELD(struct look, workers_reading),
        ROW_FIELD(struct look, active_statements),
        ROW_FIELD(struct look, pause),
        {0},
    };
    PGresult *row = db_query(driver->rig->database.db, SQL(trial_look), error);
    if (!row)
        return false;
    row_read(row, 0, fields, look);
    bool ok = !look->pause || error_set(error, "the workers paused: %s", look->pause);
    PQclear(row);
    return ok && (look->records_finished < driver->workload->count ||
                  count_rows(driver, "{queued,sending,unknown}", &look->open_rows, error));
}

static bool look_again(struct driver *driver, struct look *look, struct error *error)
{
    if (!interrupt_sleep(LOOK_EVERY_MS, error) || !check_processes(driver, error))
        return false;
    json_t *summary = stub_summary(&driver->rig->stub, error);
    if (!summary)
        return false;
    *look = (struct look){
        .charges = document_integer(summary, "charges"),
        .outcomes = stub_attempts(summary),
        .unanswered = document_integer(summary, "held"),
        .open_rows = -1,
        .machine = usage_machine_time(),
    };
    json_decref(summary);
    return look_at_ledger(driver, look, error);
}

static bool await_readers(struct driver *driver, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + JOIN_TIMEOUT_MS;
    struct look look;
    while (look_again(driver, &look, error)) {
        if (look.workers_reading >= driver->plan->workers)
            return true;
        if (clock_steady_ms() > deadline_ms)
            return error_set(error, "the workers got no partitions within a minute");
    }
    return false;
}

/* Left to chance, a kill might fall between two batches. The stub charges one payment and keeps
 * the answer back, so that money has moved of which the ledger knows nothing. */
static bool set_trap(struct driver *driver, struct error *error)
{
    struct draft draft;
    int64_t position = driver->workload->count * KILL_AT_PERCENT / 100;
    driver->trap_id = must_copy(workload_command(driver->workload, position, &draft)->id);
    return stub_hold_answer(&driver->rig->stub, driver->trap_id, error);
}

static void note_memory(struct driver *driver)
{
    struct observations *seen = driver->seen;
    for (int64_t i = 0; i < driver->plan->workers; i++)
        seen->worker_peak_bytes =
            max_i64(seen->worker_peak_bytes, usage_peak_rss_bytes(driver->workers[i].pid));
    seen->stub_peak_bytes = usage_peak_rss_bytes(driver->rig->stub.process.pid);
}

static struct cpu_times cpu_so_far(const struct driver *driver)
{
    struct cpu_times cpu = {driver->killed_cpu_us, usage_cpu_us(driver->rig->stub.process.pid),
                            usage_family_cpu_us(driver->rig->database.postmaster)};
    for (int64_t i = 0; i < driver->plan->workers; i++)
        cpu.workers_us += usage_cpu_us(driver->workers[i].pid);
    return cpu;
}

static bool signal_workers(struct driver *driver, int number, struct error *error)
{
    bool ok = true;
    for (int64_t i = 0; i < driver->plan->workers; i++)
        child_signal(&driver->workers[i], number);
    for (int64_t i = 0; i < driver->plan->workers; i++)
        if (!child_wait(&driver->workers[i], STOP_TIMEOUT_MS))
            ok = child_explain(&driver->workers[i], error);
    return ok;
}

static bool kill_and_restart(struct driver *driver, const struct look *look, struct error *error)
{
    struct observations *seen = driver->seen;
    note_memory(driver);
    driver->killed_cpu_us = cpu_so_far(driver).workers_us;
    signal_workers(driver, SIGKILL, &(struct error){0});
    seen->killed = true;
    seen->charges_at_kill = look->charges;
    if (!count_rows(driver, "{sending}", &seen->in_doubt_at_kill, error))
        return false;
    log_line(LEVEL_INFO, "trial_kill", "kill -9 at charge %s; payments in doubt: %s",
             output_count(look->charges).text, output_count(seen->in_doubt_at_kill).text);
    log_line(LEVEL_INFO, "trial_restart",
             "starting again; a dead worker's payments are taken over after six seconds");
    return stub_release(&driver->rig->stub, driver->trap_id, error) && start_workers(driver, error);
}

static void note_load(struct observations *seen, const struct look *last, const struct look *look)
{
    if (look->charges == last->charges)
        return;
    seen->looks++;
    seen->active_statements += look->active_statements;
    seen->machine.busy += look->machine.busy - last->machine.busy;
    seen->machine.total += look->machine.total - last->machine.total;
}

static void show_progress(const struct driver *driver, const struct look *look)
{
    char *text = must_format(
        "%s charges; %s of %s commands finished", output_count(look->charges).text,
        output_count(look->records_finished).text, output_count(driver->workload->count).text);
    progress_show(text);
    free(text);
}

static bool has_moved(const struct look *last, const struct look *look)
{
    return look->outcomes != last->outcomes || look->records_finished != last->records_finished ||
           look->open_rows != last->open_rows;
}

static bool watch(struct driver *driver, struct error *error)
{
    const struct plan *plan = driver->plan;
    struct observations *seen = driver->seen;
    struct look last = {.open_rows = -1, .machine = usage_machine_time()};
    int64_t moved_at_ms = clock_steady_ms();
    while (last.open_rows != 0 && !seen->gave_up) {
        struct look look;
        if (!look_again(driver, &look, error))
            return false;
        if (plan->kill && !seen->killed && look.unanswered > 0 &&
            !kill_and_restart(driver, &look, error))
            return false;
        note_load(seen, &last, &look);
        show_progress(driver, &look);
        if (has_moved(&last, &look))
            moved_at_ms = clock_steady_ms();
        /* While records are unread the workers may still be joining the group, so wait longer. */
        int64_t patience_ms = plan->patience_ms + (look.open_rows < 0 ? JOIN_TIMEOUT_MS : 0);
        seen->gave_up = clock_steady_ms() - moved_at_ms > patience_ms;
        last = look;
    }
    return true;
}

static bool measure(struct driver *driver, struct error *error)
{
    const struct plan *plan = driver->plan;
    bool is_steady = plan->arrival_rate > 0;
    if (is_steady && (!start_workers(driver, error) || !await_readers(driver, error)))
        return false;
    log_line(LEVEL_INFO, "trial_publish", "publishing the commands (%s)",
             output_count(driver->workload->count).text);
    if (!feed_start(&driver->feed, error))
        return false;
    struct cpu_times before = cpu_so_far(driver);
    log_line(LEVEL_INFO, "trial_charge", "charging");
    if ((!is_steady && !start_workers(driver, error)) || !watch(driver, error))
        return false;
    struct cpu_times after = cpu_so_far(driver);
    driver->seen->cpu =
        (struct cpu_times){after.workers_us - before.workers_us, after.stub_us - before.stub_us,
                           after.postgres_us - before.postgres_us};
    driver->seen->origin_ms = driver->feed.origin_ms;
    note_memory(driver);
    return true;
}

bool drive(struct rig *rig, const struct workload *workload, struct observations *seen,
           struct error *error)
{
    const struct plan *plan = workload->plan;
    struct driver driver = {.rig = rig, .workload = workload, .plan = plan, .seen = seen};
    driver.workers = must_alloc((size_t)plan->workers, sizeof *driver.workers);
    bool ok = feed_open(&driver.feed, workload, &rig->settings, error) &&
              (!plan->kill || set_trap(&driver, error)) && measure(&driver, error);
    progress_show(NULL);
    feed_close(&driver.feed);
    struct error unclean;
    if (!signal_workers(&driver, SIGTERM, &unclean) && ok && !seen->gave_up)
        ok = error_set(error, "%s", unclean.message);
    for (int64_t i = 0; i < plan->workers; i++)
        child_free(&driver.workers[i]);
    free(driver.workers);
    free(driver.trap_id);
    return ok;
}
