#include "io/sys/progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/sys/clock.h"
#include "io/sys/output.h"
#include "io/sys/printable.h"

#define ERASE_LINE "\r\033[K"

enum {
    QUIET_MS = 1000,
    TICK_MS = 200,
    BAR_WIDTH = 20,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char drawn[512];

/* The thread that draws what the command only notes. */
static struct {
    atomic_bool runs;
    int64_t started_ms;
    int64_t quiet_since_ms;
    bool is_resting;
    bool is_in_output; /* in the midst of a line, or after a pipe has got some, which may reach this
                          screen */
    bool is_overruled; /* by progress_show */
    char text[256];
    const char *_Atomic verb; /* of a count, in place of the text */
    _Atomic int64_t count;
} ticker;

bool progress_is_shown(void)
{
    return isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

/* A line that wraps could not be erased. */
static size_t line_size(void)
{
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0)
        return 80;
    return (size_t)min_i64(window.ws_col, sizeof drawn);
}

/* Under the lock. */
static void draw(const char *text)
{
    if (!*drawn && !text)
        return;
    char *printable = printable_copy(text);
    text_copy(drawn, line_size(), printable);
    fprintf(stderr, ERASE_LINE "%s", drawn);
    free(printable);
}

void progress_show(const char *text)
{
    if (!progress_is_shown())
        return;
    pthread_mutex_lock(&lock);
    ticker.is_overruled = text != NULL;
    ticker.verb = NULL;
    ticker.text[0] = '\0';
    draw(text);
    pthread_mutex_unlock(&lock);
}

void progress_count(const char *verb, int64_t count)
{
    atomic_store_explicit(&ticker.count, count, memory_order_relaxed);
    atomic_store_explicit(&ticker.verb, verb, memory_order_relaxed);
}

void progress_part(double part, const char *text)
{
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i + 1 <= part * BAR_WIDTH ? '#' : '.';
    pthread_mutex_lock(&lock);
    ticker.verb = NULL;
    snprintf(ticker.text, sizeof ticker.text, "[%s] %s", bar, text);
    pthread_mutex_unlock(&lock);
}

static void draw_noted(int64_t now_ms)
{
    const char *verb = ticker.verb;
    char *text =
        must_format("%s  %s%s%s", output_duration((now_ms - ticker.started_ms) / 1000 * 1000).text,
                    verb             ? verb
                    : ticker.text[0] ? ticker.text
                                     : "Working",
                    verb ? " " : "", verb ? output_count(ticker.count).text : "");
    draw(text);
    free(text);
}

static void *tick(void *unused)
{
    while (ticker.runs) {
        clock_sleep_ms(TICK_MS);
        pthread_mutex_lock(&lock);
        int64_t now_ms = clock_steady_ms();
        if (!ticker.is_resting && !ticker.is_in_output && !ticker.is_overruled &&
            now_ms - ticker.quiet_since_ms >= QUIET_MS)
            draw_noted(now_ms);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static ssize_t write_output(void *real, const char *bytes, size_t length)
{
    bool is_piped = !isatty(STDOUT_FILENO);
    pthread_mutex_lock(&lock);
    draw(NULL);
    ticker.is_in_output = is_piped || (length > 0 && bytes[length - 1] != '\n');
    ticker.quiet_since_ms = clock_steady_ms();
    size_t written = fwrite(bytes, 1, length, real);
    bool ok = fflush(real) == 0;
    pthread_mutex_unlock(&lock);
    return ok ? (ssize_t)written : 0;
}

void progress_start(void)
{
    if (!progress_is_shown())
        return;
    struct stat output;
    if (fstat(STDOUT_FILENO, &output) == 0 && !S_ISREG(output.st_mode)) {
        stdout = fopencookie(stdout, "w", (cookie_io_functions_t){.write = write_output});
        INVARIANT(stdout &&
                  setvbuf(stdout, NULL, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, BUFSIZ) == 0);
    }
    ticker.runs = true;
    ticker.started_ms = ticker.quiet_since_ms = clock_steady_ms();
    /* Signals are for the command's own thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    INVARIANT(pthread_create(&thread, NULL, tick, NULL) == 0 && pthread_detach(thread) == 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void progress_stop(void)
{
    ticker.runs = false;
    progress_rest(true);
}

void progress_rest(bool is_resting)
{
    pthread_mutex_lock(&lock);
    ticker.is_resting = is_resting;
    ticker.quiet_since_ms = clock_steady_ms();
    ticker.verb = NULL;
    ticker.text[0] = '\0';
    draw(NULL);
    pthread_mutex_unlock(&lock);
}

void progress_print_above(const char *line)
{
    pthread_mutex_lock(&lock);
    fprintf(stderr, "%s%s\n%s", *drawn ? ERASE_LINE : "", line, drawn);
    pthread_mutex_unlock(&lock);
}
