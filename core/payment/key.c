#include "core/payment/key.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

enum {
    KEY_DIGEST_BYTES = 20
};

struct key_hasher {
    EVP_MD *sha256;
    EVP_MD_CTX *context;
};

struct key_hasher *key_hasher_create(void)
{
    struct key_hasher *hasher = must_alloc(1, sizeof *hasher);
    hasher->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    hasher->context = EVP_MD_CTX_new();
    INVARIANT(hasher->sha256 && hasher->context);
    return hasher;
}

void key_hasher_destroy(struct key_hasher *hasher)
{
    if (!hasher)
        return;
    EVP_MD_CTX_free(hasher->context);
    EVP_MD_free(hasher->sha256);
    free(hasher);
}

void key_derive(struct key_hasher *hasher, const struct command *command, char key[KEY_SIZE])
{
    if (command->idempotency_key) {
        text_copy(key, KEY_SIZE, command->idempotency_key);
        return;
    }
    char amount[24];
    snprintf(amount, sizeof amount, "|%" PRId64, command->amount);
    const char *parts[] = {command->customer_id, "|", command->order_id, amount};
    unsigned char digest[EVP_MAX_MD_SIZE];
    bool hashed = EVP_DigestInit_ex(hasher->context, hasher->sha256, NULL);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hashed = hashed && EVP_DigestUpdate(hasher->context, parts[i], strlen(parts[i]));
    hashed = hashed && EVP_DigestFinal_ex(hasher->context, digest, NULL);
    INVARIANT(hashed);

    char *end = stpcpy(key, "kb_");
    for (size_t i = 0; i < KEY_DIGEST_BYTES; i++) {
        *end++ = "0123456789abcdef"[digest[i] >> 4];
        *end++ = "0123456789abcdef"[digest[i] & 0x0F];
    }
    *end = '\0';
}

void key_for_attempt(const char *key, int attempt, char attempt_key[KEY_SIZE])
{
    if (attempt <= 1) {
        text_copy(attempt_key, KEY_SIZE, key);
        return;
    }
    int length = snprintf(attempt_key, KEY_SIZE, "%s-%d", key, attempt);
    INVARIANT(length < KEY_SIZE);
}
