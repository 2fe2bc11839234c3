/* An OAuth token, from the text that an endpoint, a file or a command gives. */
#pragma once

#include "core/base/base.h"

enum {
    TOKEN_TEXT_SIZE = 64 * 1024,
    /* For a token that does not say how long it lasts. */
    TOKEN_ASSUMED_LIFE_MS = 60000,
};

struct token {
    char *value; /* secret */
    int64_t expires_unix_ms;
};

/* The text is the token alone, or JSON with `access_token` and perhaps `expires_in`. Of that and a
 * JWT's own expiry the earlier holds. The error repeats nothing of the text. */
MUST_USE bool token_read(const char *text, int64_t now_unix_ms, struct token *token,
                         struct error *error);

/* Wipes it. */
void token_free(struct token *token);
