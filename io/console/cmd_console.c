#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "io/cli/cli.h"
#include "io/console/server.h"
#include "io/http/listen.h"
#include "io/ledger/address.h"
#include "io/sys/output.h"

struct options {
    const char *listen;
    struct text_list hosts;
    const char *tls_cert;
    const char *tls_key;
    bool behind_tls_proxy;
    int64_t idle_ms;
};

static SSL_CTX *load_tls(const struct options *options, struct error *error)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    INVARIANT(tls && SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION));
    if (SSL_CTX_use_certificate_chain_file(tls, options->tls_cert) == 1 &&
        SSL_CTX_use_PrivateKey_file(tls, options->tls_key, SSL_FILETYPE_PEM) == 1)
        return tls;
    char cause[256];
    ERR_error_string_n(ERR_get_error(), cause, sizeof cause);
    error_format(error, "--tls-cert and --tls-key must be PEM files that belong together (%s)",
                 cause);
    SSL_CTX_free(tls);
    return NULL;
}

/* Given NULL, libevent would go on without TLS. */
static struct bufferevent *accept_tls(struct event_base *base, void *tls)
{
    struct bufferevent *connection = bufferevent_openssl_socket_new(
        base, -1, SSL_new(tls), BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    INVARIANT(connection != NULL);
    return connection;
}

static void stop(evutil_socket_t number, short events, void *base)
{
    (void)number;
    (void)events;
    event_base_loopbreak(base);
}

static void serve_until_stopped(struct event_base *base, struct evhttp *http,
                                const struct server_plan *plan)
{
    struct event *stops[] = {evsignal_new(base, SIGTERM, stop, base),
                             evsignal_new(base, SIGINT, stop, base)};
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        INVARIANT(event_add(stops[i], NULL) == 0);
    struct server *server = server_create(base, http, plan);
    fflush(stdout);
    event_base_dispatch(base);
    server_destroy(server);
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        event_free(stops[i]);
}

static enum exit_status listen_and_serve(const struct cli_call *call, struct event_base *base,
                                         struct evhttp *http)
{
    const struct options *options = call->options;
    struct error error;
    struct listening at;
    if (!listen_at(http, "--listen", options->listen, &at, &error))
        return cli_fail(&error);
    const char *own_names[] = {at.host, "localhost", "127.0.0.1", "[::1]"};
    struct server_plan plan = {call->settings, options->hosts,
                               options->tls_cert || options->behind_tls_proxy, options->idle_ms};
    if (!at.is_loopback && !plan.is_secure)
        return cli_misuse("passwords would cross the network in the clear; listen on 127.0.0.1, or "
                          "give --tls-cert and --tls-key, or --behind-tls-proxy");
    if (plan.hosts.count == 0 && (at.is_everywhere || options->behind_tls_proxy))
        return cli_misuse("give the name under which people reach the console with --host");
    if (plan.hosts.count == 0)
        plan.hosts = (struct text_list){own_names, at.is_loopback ? COUNT_OF(own_names) : 1};
    output_line("The console is at http%s://%s:%d/", options->tls_cert ? "s" : "", at.host,
                at.port);
    serve_until_stopped(base, http, &plan);
    return EXIT_DONE;
}

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct error error;
    if (!options->tls_cert != !options->tls_key)
        return cli_misuse("give --tls-cert and --tls-key together");
    if (!address_check(call->settings->database, &error))
        return cli_misuse("%s", error.message);
    SSL_CTX *tls = options->tls_cert ? load_tls(options, &error) : NULL;
    if (options->tls_cert && !tls)
        return cli_fail(&error);
    struct event_base *base = event_base_new();
    struct evhttp *http = base ? evhttp_new(base) : NULL;
    INVARIANT(http != NULL);
    if (tls)
        evhttp_set_bevcb(http, accept_tls, tls);
    enum exit_status status = listen_and_serve(call, base, http);
    evhttp_free(http);
    event_base_free(base);
    SSL_CTX_free(tls);
    return status;
}

#define AT(field) offsetof(struct options, field)
const struct cli_command cmd_console = {
    .name = "console",
    .group = CLI_LOOK,
    .summary = "Serve pages for support, finance and the approver.",
    .description = "Each person logs in with their own PostgreSQL role and password, which "
                   "decides whether they may also pause, resume or approve. It needs no Stripe key "
                   "and no Kafka.",
    .options =
        (const struct setting[]){
            {"listen", SETTING_TEXT, AT(listen), "HOST:PORT", "127.0.0.1:8720",
             .help = "Where to listen. Beyond loopback it needs TLS. Port 0 takes a free one."},
            {"host", SETTING_NAMES, AT(hosts), "NAME",
             .help = "A name under which people reach it, if not that of --listen."},
            {"tls-cert", SETTING_TEXT, AT(tls_cert), "FILE",
             .help = "Serve HTTPS with this certificate and its chain, in PEM."},
            {"tls-key", SETTING_TEXT, AT(tls_key), "FILE", .help = "Its private key, in PEM."},
            {"behind-tls-proxy", SETTING_SWITCH, AT(behind_tls_proxy),
             .help = "A proxy ends TLS, and passes the Host header on."},
            {"log-out-after", SETTING_DURATION, AT(idle_ms), "TIME", "30m", 1000,
             .help = "End a session that has been idle for so long."},
            {0},
        },
    .options_size = sizeof(struct options),
    .is_service = true,
    .run = run,
};
