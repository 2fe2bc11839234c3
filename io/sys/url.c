#include "io/sys/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <strings.h>

#include "core/base/base.h"

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
    return strcasecmp(host, "localhost") == 0 || text_equal(host, "[::1]");
}

struct url_facts url_examine(const char *url)
{
    struct url_facts facts = {.is_plain = strncasecmp(url, "http://", 7) == 0};
    CURLU *parts = curl_url();
    char *host = NULL;
    facts.is_valid = (facts.is_plain || strncasecmp(url, "https://", 8) == 0) &&
                     curl_url_set(parts, CURLUPART_URL, url, CURLU_DISALLOW_USER) == CURLUE_OK &&
                     curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    facts.is_loopback = facts.is_valid && is_loopback(host);
    curl_free(host);
    curl_url_cleanup(parts);
    return facts;
}
