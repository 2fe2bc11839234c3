/* Whether a secret may be sent to a URL. */
#pragma once

#include <stdbool.h>

struct url_facts {
    bool is_valid; /* HTTP or HTTPS, with a host and no user */
    bool is_plain; /* not HTTPS */
    bool is_loopback;
};

struct url_facts url_examine(const char *url);
