/* The operator's commands, as the steps that io/cli/ takes. Time passes between any two. */
#include "tests/sim/world.h"

enum {
    POLL_MS = 10
};

/* False while it must wait. */
typedef bool job_step(struct world *world, struct job *job);

struct job {
    const char *name;
    struct instruction instruction;
    job_step *const *next;
    enum transaction_kind opening;
    int run;   /* negative: payments are named, each with the chance `share` */
    int share; /* in thousandths */
    struct news news;
    struct transaction *changes;
    int change_count;
};

static bool open_job(struct world *world, struct job *job)
{
    if (job->opening == TX_RESUME)
        world->pause_binds = false;
    if (job->opening == TX_UNSET_CAP)
        world->cap_binds = false;
    if (job->opening == TX_RESUME_RUN)
        world->run_bound_at_ms[job->run] = 0;
    for (int i = job->run; job->opening == TX_CANCEL_RUN && i < world->payment_count;
         i += RUN_COUNT)
        world->payments[i].cancel_asked = true;
    COMMIT(world, job->opening, .number = job->run);
    job->news = (struct news){world->tables.facts_version, world->now_ms};
    return true;
}

/* From here on P5 holds, which for a run is a step before the command returns. */
static bool await_workers(struct world *world, struct job *job)
{
    if (!ledger_is_obeyed(world, job->news))
        return false;
    world_trace(world, "operator: %s binds, %s", job->name,
                ledger_has_outlasted_leases(world, job->news) ? "by the lease" : "as all obey");
    world->pause_binds |= job->opening == TX_PAUSE;
    world->cap_binds |= job->opening == TX_SET_CAP;
    if (job->opening == TX_PAUSE_RUN || job->opening == TX_CANCEL_RUN)
        world->run_bound_at_ms[job->run] = job->news.at_ms;
    return true;
}

static bool plan(struct world *world, struct job *job)
{
    job->changes = world_alloc(world, (size_t)world->payment_count, sizeof *job->changes);
    job->change_count = 0;
    for (int i = 0; i < world->payment_count; i++) {
        struct order *payment = &world->payments[i];
        bool is_chosen = job->run < 0
                             ? world_chance(world, job->share)
                             : text_equal(payment->row.run_id, world->tables.runs[job->run].run_id);
        job->change_count +=
            is_chosen && decide_plan(world, payment, job->instruction,
                                     &job->changes[job->change_count]) == PLAN_CHANGE;
    }
    return true;
}

static bool apply(struct world *world, struct job *job)
{
    for (int i = 0; i < job->change_count; i++) {
        struct order *payment = job->changes[i].payment;
        world_trace(world, "operator: %s %s", job->name, payment->id);
        payment->cancel_asked |= job->instruction.verb == VERB_CANCEL;
        payment->forced |= job->instruction.force || job->instruction.verb == VERB_RESEND;
        ledger_commit(world, &job->changes[i]);
    }
    return true;
}

static job_step *const of_payments[] = {plan, apply, NULL};
static job_step *const of_ledger[] = {open_job, await_workers, NULL};
static job_step *const of_run_pause[] = {open_job, await_workers, plan, apply, NULL};
static job_step *const of_run[] = {open_job, plan, apply, await_workers, plan, apply, NULL};

static const struct job commands[] = {
    {"pause", {0}, of_ledger, .opening = TX_PAUSE},
    {"resume", {0}, of_ledger, .opening = TX_RESUME},
    {"policy set cap-charge", {0}, of_ledger, .opening = TX_SET_CAP},
    {"policy unset cap-charge", {0}, of_ledger, .opening = TX_UNSET_CAP},
    {"policy set retry-after", {0}, of_ledger, .opening = TX_SET_SCHEDULE},
    {"policy unset retry-after", {0}, of_ledger, .opening = TX_UNSET_SCHEDULE},
    {"pause --run", {.verb = VERB_PAUSE_RUN}, of_run_pause, .opening = TX_PAUSE_RUN},
    {"cancel --run", {.verb = VERB_CANCEL}, of_run, .opening = TX_CANCEL_RUN},
    {"resume --run", {.verb = VERB_RESUME_RUN}, of_run, .opening = TX_RESUME_RUN},
    {"pause ID", {.verb = VERB_PAUSE}, of_payments, .share = 500},
    {"resume ID", {.verb = VERB_RESUME}, of_payments, .share = 800},
    {"cancel", {.verb = VERB_CANCEL}, of_payments, .share = 100},
    {"release", {.verb = VERB_RELEASE}, of_payments, .share = 500},
    {"retry", {.verb = VERB_RETRY}, of_payments, .share = 500},
    {"retry --force", {.verb = VERB_RETRY, .force = true}, of_payments, .share = 100},
    {"retry --payment-method",
     {.verb = VERB_RETRY, .payment_method = "pm_good"},
     of_payments,
     .share = 500},
    {"retry --payment-method default",
     {.verb = VERB_RETRY, .payment_method = "default"},
     of_payments,
     .share = 500},
    {"retry --schedule", {.verb = VERB_SCHEDULE}, of_payments, .share = 800},
    {"close", {.verb = VERB_CLOSE, .closes_as = "written_off"}, of_payments, .share = 500},
    {"resolve --paid", {.verb = VERB_PAID}, of_payments, .share = 500},
    {"resolve --not-paid", {.verb = VERB_NOT_PAID}, of_payments, .share = 500},
    {"resolve --resend", {.verb = VERB_RESEND}, of_payments, .share = 500},
};

static void go_on(struct world *world, void *subject)
{
    struct job *job = subject;
    if (world->job != job)
        return;
    if (!*job->next) {
        world->job = NULL;
        return;
    }
    bool is_done = (*job->next)(world, job);
    job->next += is_done;
    int64_t most_ms = is_done && world_chance(world, 100) ? SECOND_MS : POLL_MS;
    world_post(world, NULL, world_between(world, 1, most_ms), go_on, job);
}

static void start(struct world *world, const struct job *command, int run)
{
    world->job = world_alloc(world, 1, sizeof *world->job);
    *world->job = *command;
    world->job->run = command->share ? -1 : run;
    world_post(world, NULL, 1, go_on, world->job);
}

void operator_start(struct world *world, const char *name, int run)
{
    const struct job *command = commands;
    while (!text_equal(command->name, name))
        INVARIANT(++command < commands + COUNT_OF(commands));
    start(world, command, run);
}

/* An audit finds money that may be the payment's, or a person rules that out. */
static void toggle_mismatch(struct world *world)
{
    struct order *payment = &world->payments[world_between(world, 0, world->payment_count - 1)];
    const char *stripe_id = ledger_mismatch(&payment->row);
    if (stripe_id && stripe_id[0] == '?')
        COMMIT(world, TX_CLOSE_MISMATCH, .payment = payment, .stripe_id = stripe_id);
    else if (!stripe_id && payment->row.version > 0)
        COMMIT(world, TX_OPEN_MISMATCH, .payment = payment,
               .stripe_id = world_format(world, "?%d", ++world->object_count));
}

/* A ledger that is behind gets its recovery before anything else. */
static bool is_free(struct world *world)
{
    if (!world->job && !world->has_backup && !world->is_recovering &&
        (world->tables.pauses & PAUSE_BEHIND))
        recovery_start(world);
    return !world->job && !world->is_recovering;
}

void operator_act(struct world *world)
{
    if (!is_free(world))
        return;
    if (world_chance(world, 150))
        toggle_mismatch(world);
    else if (world->tables.pauses && world_chance(world, 300))
        operator_start(world, "resume", 0);
    else
        start(world, &commands[world_between(world, 0, COUNT_OF(commands) - 1)],
              (int)world_between(world, 0, RUN_COUNT - 1));
}

void operator_stop_retries(struct world *world)
{
    if (is_free(world))
        operator_start(world, world_chance(world, 700) ? "close" : "policy unset retry-after", 0);
}

static void decide_now(struct world *world, struct order *payment, enum verb verb, const char *name)
{
    struct transaction transaction;
    if (decide_plan(world, payment, (struct instruction){.verb = verb}, &transaction) !=
        PLAN_CHANGE)
        return;
    world_trace(world, "operator: %s %s", name, payment->id);
    ledger_commit(world, &transaction);
}

static void tidy_payment(struct world *world, struct order *payment)
{
    const struct row *row = &payment->row;
    const struct stripe_object *money = stripe_money(world, payment);
    const char *mismatch = ledger_mismatch(row);
    if (mismatch && money && text_equal(mismatch, money->id) && row->state != STATE_SUCCEEDED)
        decide_now(world, payment, VERB_PAID, "resolve --paid");
    else if (mismatch)
        COMMIT(world, TX_CLOSE_MISMATCH, .payment = payment, .stripe_id = mismatch);
    if (row->version > 0 && row->state == STATE_HELD)
        decide_now(world, payment, VERB_RELEASE, "release");
    bool is_paid_late = money && money->is_completed && row->state != STATE_SUCCEEDED;
    if (is_paid_late && world->has_follower)
        jobs_follow(world, payment);
    else if (is_paid_late && row->key)
        decide_now(world, payment, VERB_RETRY, "retry");
    else if (is_paid_late) /* `retry` refuses a row that was rebuilt from Stripe */
        decide_now(world, payment, VERB_CLOSE, "close");
    /* What may still be resent, or is at Stripe, is the workers' to finish. */
    if (row->state != STATE_UNKNOWN || stripe_attempt(world, payment, row->attempt) ||
        world->now_ms <= row->key_sent_at_ms + world->workers[0].config.key_window_ms)
        return;
    if (world_chance(world, 250))
        decide_now(world, payment, VERB_RESEND, "resolve --resend");
    else
        decide_now(world, payment, VERB_NOT_PAID, "resolve --not-paid");
}

void operator_tidy(struct world *world)
{
    if (!is_free(world))
        return;
    for (int i = 0; i < world->payment_count; i++)
        tidy_payment(world, &world->payments[i]);
    if (world->tables.pauses)
        operator_start(world, "resume", 0);
    for (int i = 0; i < RUN_COUNT && !world->job; i++) {
        if (world->tables.runs[i].paused_unix_ms)
            operator_start(world, "resume --run", i);
    }
}
