#include "io/cli/decide.h"

struct options {
    struct decide_options decide;
    const char *payment_method;
    bool force;
};

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    if (options->payment_method && !text_equal(options->payment_method, "default") &&
        call->argument_count != 1)
        return cli_misuse("a payment method belongs to one customer, so name one payment; "
                          "for many, use --payment-method default");
    struct instruction retry = {VERB_RETRY, options->payment_method, .force = options->force};
    return dialog_run(call, "retry", retry, dialog_decide);
}

const struct cli_command cmd_retry = {
    .name = "retry",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "Try declined or rejected payments again, as a new attempt.",
    .description = "Each payment's earlier attempts are looked up at Stripe first, and it is "
                   "refused if one of them moved money. They are canceled, so that the customer "
                   "cannot complete them, and a worker then sends it with a new key.",
    .options =
        (const struct setting[]){
            {"payment-method", SETTING_TEXT, offsetof(struct options, payment_method), "ID",
             .help = "Charge this method instead; `default` is the customer's present default."},
            {"force", SETTING_SWITCH, offsetof(struct options, force),
             .help = "Send even a card that the bank has forbidden to try again."},
            DECIDE_OPTIONS_OF_MANY,
            {0},
        },
    .options_size = sizeof(struct options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
