/* A process of ours. It has a session of its own, so that Ctrl-C reaches only us, and it ends when
 * the main thread does, however that ends. */
#pragma once

#include <pwd.h>
#include <sys/types.h>

#include "core/settings/settings.h"

struct launch {
    const char *name; /* for messages */
    const char *directory;
    const char *log_name;             /* a file there that gets all its output */
    const char *const *words;         /* ending with NULL */
    struct text_list extra_variables; /* "NAME=value" */
    const struct passwd *user;        /* NULL: ours */
    int stop_signal;
};

/* Starts as {0}. */
struct child {
    const char *name;
    char *log_path;
    pid_t pid; /* 0 once it has ended */
    int stop_signal;
    int status; /* as wait() gives it */
};

MUST_USE bool child_start(struct child *child, const struct launch *launch, struct error *error);

bool child_is_running(struct child *child);

/* Fills the error with how it ended and the last line of its output. Is false. */
bool child_explain(const struct child *child, struct error *error);

/* The last line of its output, without the newline; "" while there is no whole one. Free it. */
char *child_last_line(const struct child *child);

/* Does nothing when it has ended. */
void child_signal(const struct child *child, int number);

/* Waits for its end, and kills it at the deadline. True if it exited with 0. */
bool child_wait(struct child *child, int64_t timeout_ms);

/* Stops it if need be, and leaves {0}. */
void child_free(struct child *child);
