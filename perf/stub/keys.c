#include "perf/stub/keys.h"

#include "perf/stub/text.h"

static int64_t now_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

void keys_init(struct keys *keys)
{
    keys->by_text = g_hash_table_new(text_hash, g_str_equal);
}

struct key *keys_entry(struct keys *keys, const char *text, int64_t lifetime_ms)
{
    struct key *key = g_hash_table_lookup(keys->by_text, text);
    if (!key) {
        size_t size = strlen(text) + 1;
        key = g_malloc0(sizeof *key + size);
        memcpy(key->text, text, size);
        g_hash_table_insert(keys->by_text, key->text, key);
    }
    if (key->state == KEY_STORED && now_ms() - key->received_ms >= lifetime_ms)
        key->state = KEY_UNUSED;
    return key;
}

void key_begin(struct key *key, uint64_t fingerprint)
{
    key->state = KEY_RUNNING;
    key->fingerprint = fingerprint;
    key->received_ms = now_ms();
}

static void expire(G_GNUC_UNUSED void *text, void *entry, G_GNUC_UNUSED void *unused)
{
    struct key *key = entry;
    if (key->state == KEY_STORED)
        key->state = KEY_UNUSED;
}

void keys_expire(struct keys *keys)
{
    g_hash_table_foreach(keys->by_text, expire, NULL);
}
