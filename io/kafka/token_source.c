#include "io/kafka/token_source.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/sys/clock.h"
#include "io/sys/url.h"

enum {
    TIMEOUT_MS = 15000,
    NAP_MS = 5,
};

static bool read_to_end(int fd, int64_t deadline_ms, struct token_text *text, struct error *error)
{
    while (text->length < TOKEN_TEXT_SIZE - 1) {
        int64_t left_ms = deadline_ms - clock_steady_ms();
        if (left_ms <= 0)
            return error_set(error, "it did not finish within %d s", TIMEOUT_MS / 1000);
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left_ms) <= 0)
            continue;
        ssize_t count = read(fd, text->bytes + text->length, TOKEN_TEXT_SIZE - 1 - text->length);
        if (count <= 0)
            return count == 0 || error_set(error, "%s", strerror(errno));
        text->length += (size_t)count;
    }
    return error_set(error, "it gives over %d KiB", TOKEN_TEXT_SIZE / 1024);
}

bool token_source_file(const char *path, struct token_text *text, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_set(error, "%s", strerror(errno));
    bool ok = read_to_end(fd, clock_steady_ms() + TIMEOUT_MS, text, error);
    close(fd);
    return ok && (strlen(text->bytes) == text->length || error_set(error, "save it as UTF-8"));
}

/* In a process group of its own, so that all of it can be ended, and without this thread's blocked
 * signals. What it complains of is dropped: that may quote its credentials. */
static int spawn_shell(const char *command, int output, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);

    char *arguments[] = {"sh", "-c", "unset STRIPE_API_KEY; eval \"$1\"", "sh", (char *)command,
                         NULL};
    int code = posix_spawn(child, "/bin/sh", &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

/* Its exit status, as a shell gives it. */
static int end_by(pid_t child, int64_t deadline_ms)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (clock_steady_ms() >= deadline_ms)
            kill(-child, SIGKILL);
        clock_sleep_ms(NAP_MS);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool token_source_command(const char *command, struct token_text *text, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_set(error, "%s", strerror(errno));
    pid_t child;
    int code = spawn_shell(command, ends[1], &child);
    close(ends[1]);
    int64_t deadline_ms = clock_steady_ms() + TIMEOUT_MS;
    bool is_read = code == 0 && read_to_end(ends[0], deadline_ms, text, error);
    close(ends[0]);
    if (code != 0)
        return error_set(error, "cannot start /bin/sh: %s", strerror(code));
    int status = end_by(child, is_read ? deadline_ms : 0);
    return is_read && (status == 0 ||
                       error_set(error, "it exited with %d; run it by hand to see why", status));
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
    struct token_text *text = context;
    if (size * count >= TOKEN_TEXT_SIZE - text->length)
        return 0;
    memcpy(text->bytes + text->length, bytes, size * count);
    text->length += size * count;
    return size * count;
}

static CURL *request_of(const struct token_endpoint *endpoint, struct token_text *text)
{
    CURL *curl = curl_easy_init();
    INVARIANT(curl);
    char *scope = endpoint->scope ? curl_easy_escape(curl, endpoint->scope, 0) : NULL;
    char *body = must_format("grant_type=client_credentials%s%s", scope ? "&scope=" : "",
                             scope ? scope : "");
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, body);
    free(body);
    curl_free(scope);
    curl_easy_setopt(curl, CURLOPT_URL, endpoint->url);
    curl_easy_setopt(curl, CURLOPT_USERNAME, endpoint->client_id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, endpoint->client_secret);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "chargeonce/" CHARGEONCE_VERSION);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    if (endpoint->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, endpoint->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (url_examine(endpoint->url).is_loopback)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, text);
    return curl;
}

/* Only a code of the standard's is repeated. */
static const char *advice_for(const json_t *reply)
{
    static const char *const codes[][2] = {
        {"invalid_client", " (invalid_client); check sasl.oauthbearer.client.id and its secret"},
        {"invalid_scope", " (invalid_scope); check sasl.oauthbearer.scope"},
        {"unauthorized_client",
         " (unauthorized_client); allow the client the client_credentials grant"},
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (text_equal(json_string_value(json_object_get(reply, "error")), codes[i][0]))
            return codes[i][1];
    return " without a token";
}

bool token_source_endpoint(const struct token_endpoint *endpoint, struct token_text *text,
                           struct error *error)
{
    CURL *curl = request_of(endpoint, text);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    if (code == CURLE_WRITE_ERROR)
        return error_set(error, "it gives over %d KiB", TOKEN_TEXT_SIZE / 1024);
    if (code != CURLE_OK)
        return error_set(error, "%s%s", curl_easy_strerror(code),
                         code == CURLE_PEER_FAILED_VERIFICATION ? "; see https.ca.location" : "");
    json_t *reply = json_loads(text->bytes, 0, NULL);
    bool ok = (status == 200 && json_object_get(reply, "access_token")) ||
              error_set(error, "it answered HTTP %ld%s", status, advice_for(reply));
    json_decref(reply);
    return ok;
}
