#include "perf/loadtest/showcase.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "deploy/grants.sql.h"
#include "io/sys/output.h"
#include "io/sys/program.h"
#include "io/sys/progress.h"
#include "perf/loadtest/interrupt.h"
#include "perf/loadtest/rig.h"

enum {
    CUSTOMERS = 600,
    STEP_TIMEOUT_MS = 120000,
    LOOK_EVERY_MS = 20,
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each role, the variable of grants.sql that it gets, and what that lets it do. */
static const char *const people[][3] = {
    {"support", "reader", "looks payments up"},
    {"finance", "role", "also pauses and resumes"},
    {"approver", "approver", "approves the run that waits"},
};

struct showcase {
    struct rig rig;
    char *program;
    char runs[2][sizeof "2026-12"]; /* last month's, and this one's */
    char *password;
    struct child worker;
    struct child console;
    struct error *error;
};

/* Frees the text. */
static bool write_file(struct showcase *show, const char *name, char *text)
{
    char *path = must_format("%s/%s", show->rig.directory, name);
    bool ok = output_write_file(path, text, strlen(text), show->error);
    free(path);
    free(text);
    return ok;
}

static bool start(struct showcase *show, struct child *child, const char *log_name,
                  const char *const *words)
{
    struct launch launch = {words[0], show->rig.directory, log_name,
                            words,    show->rig.variables, .stop_signal = SIGKILL};
    return child_start(child, &launch, show->error);
}

static bool run(struct showcase *show, const char *const *words)
{
    struct child child = {0};
    bool ok = interrupt_check(show->error) && start(show, &child, "steps.log", words) &&
              (child_wait(&child, STEP_TIMEOUT_MS) || child_explain(&child, show->error));
    child_free(&child);
    return ok;
}

static bool add_people(struct showcase *show)
{
    unsigned char random[6];
    INVARIANT(getentropy(random, sizeof random) == 0);
    show->password = must_hex(random, sizeof random);
    struct buffer script = {0};
    for (size_t i = 0; i < COUNT_OF(people); i++)
        buffer_format(&script, "CREATE ROLE %s LOGIN PASSWORD '%s';\n\\set %s %s\n", people[i][0],
                      show->password, people[i][1], people[i][0]);
    buffer_add_text(&script, asset_grants_sql
                    "CREATE ROLE billing LOGIN IN ROLE finance;\nSELECT pg_reload_conf();\n");
    char *path = must_format("%s/people.sql", show->rig.directory);
    bool ok =
        write_file(show, "people.sql", buffer_take(&script)) &&
        write_file(show, "postgres/pg_hba.conf",
                   must_copy("local all postgres,billing trust\nlocal all all scram-sha-256\n")) &&
        run(show, WORDS("psql", "-Xq", "-d", show->rig.database.address, "-f", path));
    free(path);
    return ok;
}

/* In the second month a few customers have left, some have come, and some pay more. */
static char *list_payments(const char *run, int month)
{
    static const char *const starts[] = {"Alder", "Birch", "Cedar", "Dune", "Elm",
                                         "Fjord", "Grove", "Heath", "Isle", "Juniper"};
    static const char *const ends[] = {"bank", "brook", "field", "gate",  "haven",
                                       "hill", "point", "side",  "stone", "wood"};
    static const char *const trades[] = {"Bakery", "Cycles", "Dental", "Labs",
                                         "Studio", "Travel", "Works"};
    static const int prices[] = {2900, 4900, 4900, 9900, 9900, 24900, 79900};
    struct buffer text = {0};
    for (int n = 1 + 4 * month; n <= CUSTOMERS + 9 * month; n++) {
        const char *start = starts[n % 10];
        const char *end = ends[n / 10 % 10];
        const char *trade = trades[n % 7];
        buffer_format(&text,
                      "{\"orderId\":\"inv_%s_%d\",\"customerId\":\"cus_%d\",\"amountCents\":%d,"
                      "\"currency\":\"usd\",\"description\":\"Subscription\",\"metadata\":"
                      "{\"name\":\"%s%s %s\",\"email\":\"billing@%s%s-%s.example\"}}\n",
                      run, n, n, prices[n / 3 % 7] * (month > 0 && n % 97 == 0 ? 2 : 1), start, end,
                      trade, start, end, trade);
    }
    return buffer_take(&text);
}

static bool send_month(struct showcase *show, int month)
{
    char *path = must_format("%s/month.jsonl", show->rig.directory);
    char *as_billing = must_format("%s user=billing", show->rig.database.address);
    bool ok = write_file(show, "month.jsonl", list_payments(show->runs[month], month)) &&
              run(show, WORDS(show->program, "send", path, "--run", show->runs[month], "--accept",
                              "like_recent_run", "--database", as_billing));
    free(as_billing);
    free(path);
    return ok;
}

static bool script_declines(struct showcase *show)
{
    static const char *const codes[] = {"insufficient_funds", "expired_card", "insufficient_funds",
                                        "do_not_honor"};
    bool ok = true;
    for (int i = 1; ok && i <= 14; i++)
        ok =
            stub_post(&show->rig.stub, "scripts",
                      json_pack("{s:o, s:[{s:s, s:s}]}", "customer", json_sprintf("cus_%d", 41 * i),
                                "steps", "do", "decline", "decline_code", codes[i % 4]),
                      show->error);
    return ok;
}

static bool charge_last_month(struct showcase *show)
{
    struct stub *stub = &show->rig.stub;
    const char *last = show->runs[0];
    return script_declines(show) && send_month(show, 0) &&
           run(show,
               WORDS(show->program, "status", "--run", last, "--watch", "--interval", "200ms")) &&
           stub_post(stub, "refunds",
                     json_pack("{s:o, s:i}", "id", json_sprintf("inv_%s_17", last), "amount", 5000),
                     show->error) &&
           stub_post(stub, "disputes", json_pack("{s:o}", "id", json_sprintf("inv_%s_19", last)),
                     show->error) &&
           stub_post(stub, "payouts", json_object(), show->error) &&
           run(show, WORDS(show->program, "sync"));
}

static bool open_console(struct showcase *show)
{
    if (!start(show, &show->console, "console.log",
               WORDS(show->program, "console", "--listen", "127.0.0.1:0")))
        return false;
    for (int waited_ms = 0; waited_ms < STEP_TIMEOUT_MS; waited_ms += LOOK_EVERY_MS) {
        if (!child_is_running(&show->console))
            return child_explain(&show->console, show->error);
        char *line = child_last_line(&show->console);
        bool is_open = strstr(line, "http://") != NULL;
        if (is_open)
            output_line("%s", line);
        free(line);
        if (is_open)
            return true;
        if (!interrupt_sleep(LOOK_EVERY_MS, show->error))
            return false;
    }
    return error_set(show->error, "the console did not start");
}

static bool stay_open(struct showcase *show)
{
    struct table table = {.align = "lll", .indent = 2};
    TABLE_ROW(&table, "User", "Password", "");
    for (size_t i = 0; i < COUNT_OF(people); i++)
        TABLE_ROW(&table, people[i][0], show->password, people[i][2]);
    table_print(&table, stdout);
    table_free(&table);
    output_line("No real money moves. Ctrl-C ends it, and removes all of its data.");
    fflush(stdout);
    progress_rest(true);
    while (interrupt_sleep(LOOK_EVERY_MS, show->error)) {
        if (!child_is_running(&show->console))
            return child_explain(&show->console, show->error);
        if (!child_is_running(&show->worker))
            return child_explain(&show->worker, show->error);
    }
    return true;
}

static void name_runs(struct showcase *show)
{
    struct tm day;
    time_t at = time(NULL);
    for (int month = 1; month >= 0; month--) {
        strftime(show->runs[month], sizeof show->runs[month], "%Y-%m", gmtime_r(&at, &day));
        at -= (time_t)day.tm_mday * 24 * 60 * 60;
    }
}

bool showcase_run(struct error *error)
{
    const char *currency = "usd";
    struct plan plan = {
        .count = CUSTOMERS, .currencies = {&currency, 1}, .workers = 1, .partitions = 1, .seed = 1};
    struct workload workload = {&plan, .count = CUSTOMERS};
    struct settings defaults = {0};
    settings_fill_defaults(settings_table, &defaults);
    struct showcase show = {.program = program_beside("chargeonce"), .error = error};
    name_runs(&show);
    interrupt_catch();
    /* The rate is low enough to watch the second run. */
    bool ok = rig_open(&show.rig, &workload, &defaults, error) && add_people(&show) &&
              rig_start_worker(&show.rig, &show.worker, 1, error) && charge_last_month(&show) &&
              run(&show,
                  WORDS(show.program, "policy", "set", "approval=on", "stripe-rate=50", "--yes")) &&
              send_month(&show, 1) && open_console(&show) && stay_open(&show);
    child_free(&show.console);
    child_free(&show.worker);
    rig_close(&show.rig);
    settings_clear(settings_table, &defaults);
    free(show.password);
    free(show.program);
    return ok;
}
