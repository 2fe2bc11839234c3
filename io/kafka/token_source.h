/* The three places that a token comes from. Each call blocks for some seconds at most, and no error
 * repeats a path, a command or a reply: any of them may hold a secret. */
#pragma once

#include "io/kafka/token.h"

struct token_text {
    char bytes[TOKEN_TEXT_SIZE];
    size_t length;
};

/* `scope` and `ca_file` may be NULL. */
struct token_endpoint {
    const char *url;
    const char *client_id;
    const char *client_secret;
    const char *scope;
    const char *ca_file;
};

/* Each fills a text that starts as {0}. */
MUST_USE bool token_source_file(const char *path, struct token_text *text, struct error *error);
MUST_USE bool token_source_command(const char *command, struct token_text *text,
                                   struct error *error);
MUST_USE bool token_source_endpoint(const struct token_endpoint *endpoint, struct token_text *text,
                                    struct error *error);
