/* The key, the URL and the shared options of io/stripe/client.h. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/stripe/client.h"
#include "io/sys/url.h"

enum {
    KEY_FILE_SIZE = 1024,
    CONNECT_TIMEOUT_MS = 10000,
};

static bool starts_like_key(const char *text)
{
    return strncmp(text, "sk_", 3) == 0 || strncmp(text, "rk_", 3) == 0 ||
           strncmp(text, "rkcs_", 5) == 0;
}

static bool read_key_file(const char *path, char text[KEY_FILE_SIZE], struct error *error)
{
    if (starts_like_key(path) && access(path, F_OK) != 0)
        return error_set(error, "--stripe-key-file takes the name of a file, not the key");
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, "cannot read --stripe-key-file %s: %s", path, strerror(errno));
    setbuf(file, NULL);
    size_t length = fread(text, 1, KEY_FILE_SIZE - 1, file);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause)
        return error_set(error, "cannot read --stripe-key-file %s: %s", path, strerror(cause));
    if (strlen(text) != length || length == KEY_FILE_SIZE - 1)
        return error_set(error, "--stripe-key-file %s must hold only the key, saved as UTF-8",
                         path);
    return true;
}

static bool accept_key(struct stripe_access *access, const char *text, const char *origin,
                       struct error *error)
{
    static const char blanks[] = " \t\r\n";
    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    text += strspn(text, blanks);
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    if (strncmp(text, "pk_", 3) == 0)
        return error_set(error, "%s holds a publishable key; use a secret or restricted one",
                         origin);
    if (!starts_like_key(text) || text[length + strspn(text + length, blanks)])
        return error_set(
            error, "%s must hold only a Stripe key, which starts with sk_, rk_ or rkcs_", origin);
    access->live = strncmp(strchr(text, '_'), "_test_", 6) != 0;
    access->authorization = must_format("Authorization: Bearer %.*s", (int)length, text);
    return true;
}

static bool load_key(struct stripe_access *access, const char *path, struct error *error)
{
    if (!path) {
        const char *key = getenv("STRIPE_API_KEY");
        if (!key || !*key)
            return error_set(error, "no Stripe key; set STRIPE_API_KEY or --stripe-key-file");
        return accept_key(access, key, "STRIPE_API_KEY", error);
    }
    char text[KEY_FILE_SIZE] = {0};
    bool ok =
        read_key_file(path, text, error) && accept_key(access, text, "--stripe-key-file", error);
    explicit_bzero(text, sizeof text);
    return ok;
}

static bool accept_url(struct stripe_access *access, const char *url, struct error *error)
{
    struct url_facts facts = url_examine(url);
    access->loopback = facts.is_loopback;
    if (!facts.is_valid || strpbrk(url, "?#"))
        return error_set(error, "--stripe-url must look like https://HOST or http://HOST:PORT, "
                                "with no user or query");
    if (facts.is_plain && access->live && !access->loopback)
        return error_set(error, "a live key is not sent over plain HTTP to %s; use https://", url);
    size_t length = strlen(url);
    while (url[length - 1] == '/')
        length--;
    access->url = must_format("%.*s", (int)length, url);
    return true;
}

static bool check_ca_file(const char *path, struct error *error)
{
    return !path || access(path, R_OK) == 0 ||
           error_set(error, "cannot read --stripe-ca-file %s: %s", path, strerror(errno));
}

bool stripe_access_load(struct stripe_access *access, const struct settings *settings,
                        struct error *error)
{
    *access = (struct stripe_access){.ca_file = settings->stripe_ca_file,
                                     .timeout_ms = settings->stripe_timeout_ms};
    if (load_key(access, settings->stripe_key_file, error) &&
        accept_url(access, settings->stripe_url, error) && check_ca_file(access->ca_file, error))
        return true;
    stripe_access_free(access);
    return false;
}

void stripe_access_free(struct stripe_access *access)
{
    if (access->authorization)
        explicit_bzero(access->authorization, strlen(access->authorization));
    free(access->authorization);
    free(access->url);
    *access = (struct stripe_access){0};
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *body = context;
    if (size * count > STRIPE_REPLY_BYTES_MAX - body->length)
        return 0;
    buffer_add(body, bytes, size * count);
    return size * count;
}

CURL *stripe_access_handle(const struct stripe_access *access, struct buffer *body)
{
    CURL *handle = curl_easy_init();
    INVARIANT(handle);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "chargeonce/" CHARGEONCE_VERSION);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2TLS);
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)access->timeout_ms);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)min_i64(access->timeout_ms, CONNECT_TIMEOUT_MS));
    /* With a directory of certificates, libcurl reloads the bundle for every connection. */
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    if (access->ca_file)
        curl_easy_setopt(handle, CURLOPT_CAINFO, access->ca_file);
    if (access->loopback)
        curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, body);
    return handle;
}
