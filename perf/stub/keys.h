/* The idempotency key store. An entry is never freed, so that others can share its text. */
#pragma once

#include "perf/stub/store.h"

enum key_state {
    KEY_UNUSED,
    KEY_RUNNING,
    KEY_STORED,
};

/* What an executed request answered: what it made, or else an error. */
struct result {
    const void *made;
    const struct api_error *error;
};

struct key {
    struct result result;
    uint64_t fingerprint;
    int64_t received_ms;
    enum key_state state;
    char text[];
};

struct keys {
    GHashTable *by_text;
};

void keys_init(struct keys *keys);

/* The entry for `text`. It is unused when new, or stored for longer than its lifetime. */
struct key *keys_entry(struct keys *keys, const char *text, int64_t lifetime_ms);

/* Marks an unused key as running a request with these parameters. */
void key_begin(struct key *key, uint64_t fingerprint);

/* Forgets every stored result. Running requests keep their keys. */
void keys_expire(struct keys *keys);
