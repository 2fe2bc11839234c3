#include "io/kafka/token.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define UNSTATED INT64_MAX
#define SECONDS_MAX 1e11

/* Some providers write their numbers as strings. */
static int64_t milliseconds_of(const json_t *seconds)
{
    if (!json_is_number(seconds) && !json_is_string(seconds))
        return UNSTATED;
    double value = json_is_number(seconds) ? json_number_value(seconds)
                                           : strtod(json_string_value(seconds), NULL);
    return value >= 0 && value < SECONDS_MAX ? (int64_t)(value * 1000) : UNSTATED;
}

/* The signature is the broker's to check. */
static int64_t jwt_expiry_ms(const char *value)
{
    const char *claims = strchr(value, '.');
    if (!claims)
        return UNSTATED;
    char *base64 = must_format("%.*s===", (int)strcspn(claims + 1, "."), claims + 1);
    for (char *at = base64; (at = strpbrk(at, "-_"));)
        *at = *at == '-' ? '+' : '/';
    size_t length = strlen(base64) / 4 * 4;
    char *text = must_alloc(length + 1, 1);
    bool is_decoded = EVP_DecodeBlock((uint8_t *)text, (uint8_t *)base64, (int)length) >= 0;
    json_t *object = is_decoded ? json_loads(text, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    int64_t expiry_ms = milliseconds_of(json_object_get(object, "exp"));
    json_decref(object);
    free(text);
    free(base64);
    return expiry_ms;
}

static char *copy_word(const char *text)
{
    size_t length = 0;
    while (isascii(text[length]) && isgraph(text[length]))
        length++;
    bool is_alone = length > 0 && text[length + strspn(text + length, BLANKS)] == '\0';
    return is_alone ? must_format("%.*s", (int)length, text) : NULL;
}

bool token_read(const char *text, int64_t now_unix_ms, struct token *token, struct error *error)
{
    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    text += strspn(text, BLANKS);
    json_t *reply = *text == '{' ? json_loads(text, 0, NULL) : NULL;
    const char *value =
        *text == '{' ? json_string_value(json_object_get(reply, "access_token")) : text;
    *token = (struct token){.value = value ? copy_word(value) : NULL};
    int64_t life_ms = milliseconds_of(json_object_get(reply, "expires_in"));
    json_decref(reply);
    if (!token->value)
        return error_set(error, "it gives neither a token alone nor JSON with an access_token");

    int64_t expiry_ms = jwt_expiry_ms(token->value);
    if (life_ms != UNSTATED)
        expiry_ms = min_i64(expiry_ms, now_unix_ms + life_ms);
    token->expires_unix_ms =
        expiry_ms == UNSTATED ? now_unix_ms + TOKEN_ASSUMED_LIFE_MS : expiry_ms;
    if (token->expires_unix_ms > now_unix_ms)
        return true;
    token_free(token);
    return error_set(error, "its token expired %" PRId64 " s ago; renew it, or check this clock",
                     (now_unix_ms - expiry_ms) / 1000);
}

void token_free(struct token *token)
{
    if (token->value)
        explicit_bzero(token->value, strlen(token->value));
    free(token->value);
    token->value = NULL;
}
