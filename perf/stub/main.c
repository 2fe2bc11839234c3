/* chargeonce-stub: a stateful Stripe for load and fault tests. See docs/stub.md. */
#include "perf/stub/server.h"

#include <locale.h>
#include <signal.h>

enum {
    EXIT_USAGE = 2
};

/* A flag that is a setting of the control API too, where its name has underscores. */
struct setting_flag {
    const char *name;
    const char *placeholder;
    const char *help;
    json_t *(*to_json)(const char *text);
    char *text;
};

/* A number, true or false. Other text becomes null, which the settings then refuse by name. */
static json_t *value_to_json(const char *text)
{
    json_t *value = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    return value ? value : json_null();
}

static json_t *text_to_json(const char *text)
{
    return g_utf8_validate(text, -1, NULL) ? json_string(text) : json_null();
}

static json_t *faults_to_json(const char *text)
{
    g_autoptr(GHashTable) rates = g_uri_parse_params(text, -1, ",", G_URI_PARAMS_NONE, NULL);
    if (!rates)
        return json_null();
    json_t *faults = json_object();
    GHashTableIter entries;
    void *name;
    void *rate;
    g_hash_table_iter_init(&entries, rates);
    while (g_hash_table_iter_next(&entries, &name, &rate))
        json_object_set_new(faults, name, value_to_json(rate));
    return faults;
}

static struct setting_flag settings[] = {
    {"latency-ms", "N", "Delay of each answer (0)", value_to_json, NULL},
    {"spread-ms", "N", "Vary the delay by up to this either way (0)", value_to_json, NULL},
    {"rate-limit", "N", "Requests a second (0: no limit)", value_to_json, NULL},
    {"endpoint-rate-limit", "N", "The same for each endpoint (0)", value_to_json, NULL},
    {"concurrency-limit", "N", "Requests at once (0: no limit)", value_to_json, NULL},
    {"endpoint-concurrency-limit", "N", "The same for each endpoint (0)", value_to_json, NULL},
    {"charges-enabled", "true|false", "Whether the account may charge (true)", value_to_json, NULL},
    {"key-lifetime-ms", "N", "How long idempotency keys are kept (a day)", value_to_json, NULL},
    {"account-id", "ID", "The account's id (acct_stub)", text_to_json, NULL},
    {"id-field", "NAME", "Metadata that names a payment (chargeonce_id)", text_to_json, NULL},
    {"faults", "STEP=RATE,...", "Random faults, such as decline=0.02", faults_to_json, NULL},
    {"fault-delay-ms", "N", "Length of random hangs and late charges (1000)", value_to_json, NULL},
    {"seed", "N", "Seed of the faults and the spread (1)", value_to_json, NULL},
};

static char *listen_address;
static char *cert_path;
static char *key_path;

static void add_flag(GOptionContext *context, const char *name, const char *placeholder,
                     const char *help, char **text)
{
    /* A "filename" is taken as given, whatever the locale. */
    const GOptionEntry entries[] = {
        {name, 0, 0, G_OPTION_ARG_FILENAME, (void *)text, help, placeholder},
        G_OPTION_ENTRY_NULL,
    };
    g_option_context_add_main_entries(context, entries, NULL);
}

/* Each of these returns NULL, or a message to g_free. */

static char *parse_flags(int argc, char **argv)
{
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, "A stateful Stripe for load and fault tests. Prints its "
                                          "URL, then serves until it is stopped.");
    add_flag(context, "listen", "HOST:PORT", "Port 0 takes a free one (127.0.0.1:12111)",
             &listen_address);
    add_flag(context, "tls-cert", "FILE", "Serve HTTPS with this PEM certificate", &cert_path);
    add_flag(context, "tls-key", "FILE", "The certificate's PEM key", &key_path);
    for (struct setting_flag *flag = settings; flag < settings + G_N_ELEMENTS(settings); flag++)
        add_flag(context, flag->name, flag->placeholder, flag->help, &flag->text);

    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &error))
        return g_strdup(error->message);
    if (argc > 1)
        return g_strdup_printf("unexpected argument %s", argv[1]);
    return !cert_path == !key_path ? NULL : g_strdup("--tls-cert and --tls-key go together");
}

static char *apply_settings(struct config *config)
{
    json_t *changes = json_object();
    for (struct setting_flag *flag = settings; flag < settings + G_N_ELEMENTS(settings); flag++) {
        g_autofree char *name = g_strdelimit(g_strdup(flag->name), "-", '_');
        if (flag->text)
            json_object_set_new(changes, name, flag->to_json(flag->text));
    }
    char *problem = config_change(config, changes);
    json_decref(changes);
    return problem;
}

static char *serve(struct stub *stub)
{
    g_autofree char *cert = NULL;
    g_autofree char *key = NULL;
    g_autoptr(GError) error = NULL;
    if (cert_path && !(g_file_get_contents(cert_path, &cert, NULL, &error) &&
                       g_file_get_contents(key_path, &key, NULL, &error)))
        return g_strdup(error->message);
    (void)signal(SIGPIPE, SIG_IGN);
    const char *address = listen_address ? listen_address : "127.0.0.1:12111";
    return server_run(stub, &(struct server_options){address, cert, key});
}

static void stub_init(struct stub *stub)
{
    config_init(&stub->config);
    store_init(&stub->store);
    collection_init(&stub->refunds);
    collection_init(&stub->disputes);
    collection_init(&stub->transactions);
    collection_init(&stub->payouts);
    events_init(&stub->events, &stub->store);
    keys_init(&stub->keys);
    limits_init(&stub->limits);
    record_init(&stub->record);
    scripts_init(&stub->scripts);
    scripts_init(&stub->cancel_scripts);
    scripts_init(&stub->refund_scripts);
    waits_init(&stub->waits);
    stub->access_by_api_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

int main(int argc, char **argv)
{
    static struct stub stub;
    stub_init(&stub);
    (void)setlocale(LC_CTYPE, "");

    g_autofree char *misuse = parse_flags(argc, argv);
    if (!misuse)
        misuse = apply_settings(&stub.config);
    if (misuse) {
        g_printerr("chargeonce-stub: %s; see --help\n", misuse);
        return EXIT_USAGE;
    }
    g_autofree char *failure = serve(&stub);
    g_printerr("chargeonce-stub: %s\n", failure);
    return EXIT_FAILURE;
}
