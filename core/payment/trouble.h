/* Why a worker that runs is not charging. Workers publish it, and `status` reports it. */
#pragma once

enum trouble {
    TROUBLE_NONE,
    TROUBLE_STRIPE_DOWN,
    TROUBLE_KEY_REFUSED,
    TROUBLE_ACCOUNT_DISABLED, /* Stripe does not let the account charge */
    TROUBLE_DATABASE_STALLED,
    TROUBLE_REGISTRY_DOWN,
    TROUBLE_CANNOT_CONNECT, /* any other cause of having no session, such as Kafka */
};
enum {
    TROUBLE_COUNT = TROUBLE_CANNOT_CONNECT + 1
};

/* As the ledger, the reports and the metrics write it. NULL for TROUBLE_NONE. */
static inline const char *trouble_name(enum trouble trouble)
{
    static const char *const names[TROUBLE_COUNT] = {
        [TROUBLE_STRIPE_DOWN] = "stripe_down",
        [TROUBLE_KEY_REFUSED] = "key_refused",
        [TROUBLE_ACCOUNT_DISABLED] = "account_disabled",
        [TROUBLE_DATABASE_STALLED] = "database_stalled",
        [TROUBLE_REGISTRY_DOWN] = "registry_down",
        [TROUBLE_CANNOT_CONNECT] = "cannot_connect",
    };
    return names[trouble];
}
