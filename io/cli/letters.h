/* The actions of `dead-letters`. */
#pragma once

#include "io/cli/cli.h"
#include "io/ledger/dead_letters.h"

struct letters_options {
    bool all;
    const char *only;
    const char *run;
    int64_t limit;
    bool closed;
    bool json;
    const char *command;
    const char *reason;
    bool yes;
};

struct letters_call {
    const struct settings *settings;
    const struct letters_options *options;
    PGconn *db;
    struct letter_filter filter;
    size_t id_count;     /* of the dead letters that are named */
    const char *subject; /* the choice in words, for the log of decisions */
};

enum exit_status letters_list(const struct letters_call *call);
enum exit_status letters_redrive(const struct letters_call *call);
enum exit_status letters_dismiss(const struct letters_call *call);
