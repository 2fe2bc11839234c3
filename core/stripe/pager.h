/* The way through one of Stripe's listings, a page at a time, for any transport. */
#pragma once

#include "core/stripe/reply.h"

/* Starts with the listing set and the rest zero. A limit of 0 asks for the largest pages. */
struct stripe_pager {
    struct stripe_listing listing;
    char after[256];
    bool is_done;
};

/* The path of the next page. Free the result. */
char *stripe_pager_path(const struct stripe_pager *pager);

/* Reads that page as stripe_page_read does, and moves past it if that went well. */
enum reply_kind stripe_pager_read(struct stripe_pager *pager, const struct stripe_reply *reply,
                                  struct stripe_page *page, struct error *error);
