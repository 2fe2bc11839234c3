/* What the commands of an operator's decisions share: their flags, the preview and the question. */
#pragma once

#include "io/cli/cli.h"
#include "io/decide/decide.h"
#include "io/sys/output.h"

/* The options of a decision, or the first member of them. */
struct decide_options {
    const char *run;
    bool all;
    const char *only;
    int64_t limit;
    bool only_refunds;
    const char *reason;
    bool yes;
};

/* clang-format off */
#define DECIDE_AT(field) offsetof(struct decide_options, field)
#define DECIDE_OPTION_RUN \
    {"run", SETTING_TEXT, DECIDE_AT(run), "ID", .help = "The billing run to decide on."}
#define DECIDE_OPTION_REASON \
    {"reason", SETTING_TEXT, DECIDE_AT(reason), "TEXT", .help = "Why; kept with the decision."}
#define DECIDE_OPTION_YES \
    {"yes", SETTING_SWITCH, DECIDE_AT(yes), .help = "Do not ask."}
#define DECIDE_OPTIONS_OF_MANY \
    DECIDE_OPTION_RUN, \
    {"all", SETTING_SWITCH, DECIDE_AT(all), .help = "Decide on the whole ledger."}, \
    {"only", SETTING_TEXT, DECIDE_AT(only), "CODE", \
     .help = "With --run or --all: only the payments that have this reason."}, \
    {"only-refunds", SETTING_SWITCH, DECIDE_AT(only_refunds), \
     .help = "With --run or --all: the refunds, and no payment."}, \
    {"limit", SETTING_NUMBER, DECIDE_AT(limit), "N", NULL, 1, 0, \
     "With --run or --all: only the oldest N payments."}, \
    DECIDE_OPTION_REASON, \
    DECIDE_OPTION_YES
/* clang-format on */

struct dialog {
    struct decider decider; /* first, so that its listener can find the rest */
    const struct decide_options *options;
    bool needs_person; /* makes the exit status 3 */
    /* For RUN_STEP_QUEUE_REFUNDS. */
    bool (*queue_refunds)(void *context, struct error *error);
    void *refunds_context;
};

/* True when the call names ids, --run or --all. */
bool dialog_has_target(const struct cli_call *call);

/* Checks the usage, opens the ledger, takes the steps and returns the exit status. `action` names
 * the decision in the log. Only `pause` and `resume` may name no payments. */
enum exit_status dialog_run(const struct cli_call *call, const char *action,
                            struct instruction instruction, bool (*steps)(struct dialog *dialog));

/* Releases what the dialog holds, prints its error unless `ok`, and gives the exit status. */
enum exit_status dialog_end(struct dialog *dialog, bool ok);

/* The usual steps: preview, ask and apply. */
MUST_USE bool dialog_decide(struct dialog *dialog);

/* Prints the preview's count and money, by state, reason and currency. */
void dialog_show(const struct dialog *dialog);

/* Shows the preview and asks, unless it is empty or about one named payment. */
MUST_USE bool dialog_ask(struct dialog *dialog);

/* Changes what was shown, and prints how many changed. */
MUST_USE bool dialog_apply(struct dialog *dialog);

/* Takes the steps of core/payment/run.h for --run. Any question comes first, with its preview. */
MUST_USE bool dialog_decide_run(struct dialog *dialog, enum run_decision decision);

/* The state of --run, as of the latest preview. */
enum run_state dialog_run_state(const struct dialog *dialog);

/* --limit must choose from the whole run, so this waits for as long as more of --run arrives. */
MUST_USE bool dialog_await_run(struct dialog *dialog, int64_t patience_ms);
