/* The HTTP server and its loop. */
#pragma once

#include "perf/stub/stub.h"

struct server_options {
    const char *listen;   /* HOST:PORT */
    const char *tls_cert; /* PEM text, or NULL for plain HTTP */
    const char *tls_key;
};

/* Prints the URL and serves until a signal ends the process.
 * Returns only on failure, with a message to g_free. */
char *server_run(struct stub *stub, const struct server_options *options);
