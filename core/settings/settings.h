/* Every setting, defined once: a row gives the flag, the variable, the file key and the help. */
#pragma once

#include "core/payment/caps.h"
#include "core/records/command_read.h"
#include "core/stripe/request.h"

struct text_list {
    const char **items;
    size_t count;
};

/* Owns its strings. A text that is unset is NULL. */
enum log_format {
    LOG_FORMAT_AUTO,
    LOG_FORMAT_JSON,
    LOG_FORMAT_TEXT,
};

struct settings {
    const char *brokers;
    struct text_list topics;
    const char *group;
    struct text_list kafka_properties; /* "name=value" */
    const char *kafka_token_file;
    const char *kafka_token_command;
    const char *results_topic;

    int format; /* enum command_format */
    struct text_list fields;
    struct text_list where;
    bool refunds;
    const char *currency;
    int id_scope; /* enum id_scope */
    const char *encoding;
    const char *sheet;

    const char *registry_url;
    const char *registry_auth_file;
    const char *registry_ca_file;
    const char *registry_cert_file;
    struct text_list registry_headers; /* "name=value" */

    const char *database;
    int64_t database_timeout_ms;
    const char *ledger_name;
    const char *source_database;

    const char *stripe_url;
    const char *stripe_key_file;
    const char *stripe_ca_file;
    const char *stripe_account;
    int stripe_api; /* enum stripe_api */
    int64_t stripe_rate;
    int64_t stripe_endpoint_rate;
    int64_t stripe_timeout_ms;
    int64_t key_window_ms;
    int64_t settle_time_ms;

    /* Each item is "currency=amount", in major units. */
    struct text_list cap_charge;
    struct text_list cap_customer_day;
    struct text_list cap_run;
    struct text_list cap_day;
    int64_t max_age_ms;

    int64_t concurrency;
    int64_t batch_size;
    int64_t shutdown_timeout_ms;
    const char *metrics_listen;
    int log_level;  /* 0 debug to 3 error */
    int log_format; /* enum log_format */

    /* Whether the user set these; if not, an existing ledger may. */
    bool has_ledger_name;
    bool has_id_scope;
    bool has_concurrency; /* if not, it follows the rate and Stripe's latency */
};

enum id_scope {
    ID_SCOPE_LEDGER,
    ID_SCOPE_CUSTOMER
};

enum setting_kind {
    SETTING_TEXT,     /* const char * */
    SETTING_LIST,     /* struct text_list: may be repeated */
    SETTING_NAMES,    /* the same, and a comma separates items too */
    SETTING_NUMBER,   /* int64_t, from `min` to `max` */
    SETTING_DURATION, /* int64_t milliseconds, likewise */
    SETTING_CHOICE,   /* int, the place in `value` */
    SETTING_SWITCH,   /* bool */
};

/* Describes one field of a struct: of `struct settings`, or of a command's own options. */
struct setting {
    const char *name;
    enum setting_kind kind;
    size_t offset;
    const char *value;    /* for help: "URL", or the choices as "a|b|c" */
    const char *fallback; /* the default, as it would be typed; may be NULL */
    int64_t min;
    int64_t max; /* 0: no bound */
    const char *help;
};

/* Ends with a row whose name is NULL, as every table of settings does. */
extern const struct setting settings_table[];

/* Matches without regard to case, and takes '_' for '-'. NULL when there is none. */
const struct setting *setting_find(const struct setting *table, const char *name);

/* Looks for the name that `typed` most likely stands for. Starts as {typed}. */
struct suggestion {
    const char *typed;
    const char *name; /* NULL while none is close */
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *name);
void suggestion_offer_table(struct suggestion *suggestion, const struct setting *table);

/* Stores `text` in the struct at `base`. A list grows; "" unsets a text that has no default.
 * The error begins with the flag. */
MUST_USE bool setting_store(const struct setting *setting, void *base, const char *text,
                            struct error *error);

/* Frees the field and leaves it zero. */
void setting_clear(const struct setting *setting, void *base);

/* Stores every default of a table in a zeroed struct; frees every field. */
void settings_fill_defaults(const struct setting *table, void *base);
void settings_clear(const struct setting *table, void *base);

/* "500ms", "80s", "5m", "23h", "7d", "1h30m", or "0". */
MUST_USE bool duration_parse(const char *text, int64_t *duration_ms);

/* As duration_parse reads it, in the largest unit that is exact. Returns `text`. */
enum {
    DURATION_TEXT_SIZE = 24
};
const char *duration_format(int64_t duration_ms, char text[DURATION_TEXT_SIZE]);

/* Checks what no single row can. */
MUST_USE bool settings_check(const struct settings *settings, struct error *error);

/* Shortens a key window that would let a request outlive its key. True if it did. */
bool settings_shorten_key_window(struct settings *settings);

/* Borrows from the settings. */
struct command_rules settings_command_rules(const struct settings *settings);
/* The same, but it takes refunds if --refunds is set. */
struct command_rules settings_record_rules(const struct settings *settings);

/* Reads the four --cap settings. */
MUST_USE bool settings_caps(const struct settings *settings, struct caps *caps,
                            struct error *error);

/* --source-database, else --database. */
const char *settings_source_database(const struct settings *settings);
