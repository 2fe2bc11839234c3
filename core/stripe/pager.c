#include "core/stripe/pager.h"

enum {
    PAGE_SIZE_MAX = 100
};

char *stripe_pager_path(const struct stripe_pager *pager)
{
    struct stripe_listing listing = pager->listing;
    listing.limit = listing.limit > 0 ? listing.limit : PAGE_SIZE_MAX;
    listing.starting_after = pager->after[0] ? pager->after : listing.starting_after;
    return stripe_list_path(&listing);
}

enum reply_kind stripe_pager_read(struct stripe_pager *pager, const struct stripe_reply *reply,
                                  struct stripe_page *page, struct error *error)
{
    enum reply_kind kind = stripe_page_read(reply, page, error);
    page->is_forbidden = kind == REPLY_FORBIDDEN;
    if (kind != REPLY_OK)
        return kind;
    if (page->has_more && text_equal(page->last_id, pager->after)) {
        error_format(error, "Stripe's list promises more but does not advance");
        return REPLY_UNCLEAR;
    }
    text_copy(pager->after, sizeof pager->after, page->last_id);
    pager->is_done = !page->has_more;
    return REPLY_OK;
}
