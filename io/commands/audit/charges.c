#include "io/commands/audit/charges.h"

#include <stdlib.h>
#include <string.h>

#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"

enum {
    PROGRESS_EVERY_MS = 10000,
    KEYS_SUGGESTED_MAX = 5,
};

struct walk {
    struct charges *charges;
    int64_t progress_at_ms;
    struct buffer authorisations; /* of this page, as an array of struct stripe_payment */
    bool stopped;
    struct error *error; /* why it stopped */
};

static void note_key(void *context, const char *name)
{
    struct charges *charges = ((struct walk *)context)->charges;
    size_t i = 0;
    while (i < charges->key_count && strcmp(charges->keys[i].name, name) != 0)
        i++;
    if (i == CHARGES_KEYS_MAX)
        return;
    if (i == charges->key_count)
        text_copy(charges->keys[charges->key_count++].name, STRIPE_METADATA_KEY_SIZE, name);
    charges->keys[i].uses++;
}

static void note_charge(void *context, const struct stripe_payment *charge)
{
    struct walk *walk = context;
    struct charges *charges = walk->charges;
    bool is_own = stripe_is_ours(charge, charges->ledger_name);
    charges->listed++;
    charges->own += is_own;
    charges->tagged += !is_own && charge->extra[0];
    if (!is_own && stripe_is_authorisation(charge))
        buffer_add(&walk->authorisations, charge, sizeof *charge);
    else
        charges->visit(charges->context, charge, is_own);
}

/* A key that may read only Charges goes by their age. */
static bool visit_authorisation(struct charges *charges, struct stripe_payment *charge,
                                struct error *error)
{
    struct stripe_payment intent;
    enum reply_kind kind =
        charge->payment_intent[0]
            ? stripe_client_read(charges->stripe, charge->payment_intent, &intent, error)
            : REPLY_MISSING;
    if (kind != REPLY_OK && kind != REPLY_MISSING && kind != REPLY_FORBIDDEN)
        return false;
    stripe_note_release(charge, kind == REPLY_OK ? &intent : NULL, clock_unix_ms() / 1000);
    charges->visit(charges->context, charge, false);
    return true;
}

static bool renew_share(const struct walk *walk)
{
    return !walk->charges->share || rate_share_renew(walk->charges->share, walk->error);
}

/* Each takes a request, which has to wait until the client's reply with the page has been read. */
static bool visit_authorisations(struct walk *walk)
{
    struct stripe_payment *waiting = (struct stripe_payment *)walk->authorisations.data;
    for (size_t i = 0; i < walk->authorisations.length / sizeof *waiting; i++)
        if (!renew_share(walk) || !visit_authorisation(walk->charges, &waiting[i], walk->error))
            return false;
    buffer_clear(&walk->authorisations);
    return true;
}

static bool next_page(void *context)
{
    struct walk *walk = context;
    struct charges *charges = walk->charges;
    progress_count("Listed", charges->listed);
    if (!progress_is_shown() && clock_steady_ms() >= walk->progress_at_ms) {
        walk->progress_at_ms = clock_steady_ms() + PROGRESS_EVERY_MS;
        log_line(LEVEL_INFO, charges->progress_event, "payments listed so far: %s",
                 output_count(charges->listed).text);
    }
    walk->stopped = !visit_authorisations(walk) || !renew_share(walk);
    return !walk->stopped;
}

bool charges_list(struct charges *charges, struct error *error)
{
    struct walk walk = {charges, clock_steady_ms() + PROGRESS_EVERY_MS, .error = error};
    struct stripe_listing listing = {
        .api = STRIPE_CHARGES, .created_from_s = max_i64(charges->from_s, 0), .limit = 100};
    struct stripe_page page = {.extra_key = charges->metadata_key,
                               .visit = note_charge,
                               .visit_key = note_key,
                               .context = &walk};
    bool ok = next_page(&walk) &&
              stripe_client_list(charges->stripe, listing, &page, next_page, error) &&
              !walk.stopped;
    buffer_free(&walk.authorisations);
    if (charges->share)
        rate_share_leave(charges->share);
    return ok || error_set(error, "Stripe's payments could not be listed: %s", error->message);
}

static int compare_uses(const void *left, const void *right)
{
    const struct metadata_key *a = left;
    const struct metadata_key *b = right;
    return a->uses == b->uses ? strcmp(a->name, b->name) : a->uses > b->uses ? -1 : 1;
}

void charges_doubt_key(struct charges *charges, struct error *advice)
{
    qsort(charges->keys, charges->key_count, sizeof *charges->keys, compare_uses);
    struct buffer keys = {0};
    for (size_t i = 0; i < charges->key_count && i < KEYS_SUGGESTED_MAX; i++)
        buffer_format(&keys, "%s%s (%s)", i > 0 ? ", " : "", charges->keys[i].name,
                      output_count_of(charges->keys[i].uses, "payment").text);
    error_format(advice, "no payment has %sthe metadata field \"%s\"; check --metadata-key. %s%s",
                 charges->tagged > 0 ? "an id of the topic in " : "", charges->metadata_key,
                 keys.data ? "They do carry " : "They carry no other field",
                 keys.data ? keys.data : "");
    buffer_free(&keys);
}
