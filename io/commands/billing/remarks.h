/* The notes and doubts of a file, as people and scripts get them. */
#pragma once

#include <jansson.h>

#include "core/files/file_notes.h"

/* The row of --accept in a command's table, for a struct text_list at that offset. */
#define REMARKS_OPTION_ACCEPT(offset)                                                              \
    {                                                                                              \
        "accept", SETTING_LIST, offset, "CODE",                                                    \
            .help = "Go on in spite of this kind of doubt, which the command has named."           \
    }

/* An array of sentences, doubts last. Those for a page name no flag and no code. */
json_t *remarks_lines(const struct file_notes *notes, bool for_page);
void remarks_print(const struct file_notes *notes);

/* {left_out, ignored, warnings: [{code, count, rows, accepted, message}]} */
json_t *remarks_to_json(const struct file_notes *notes);

/* Why a row is invalid or conflicting, for a page: with no flag and no code. Free the result. */
char *remarks_problem_words(const char *code, const char *reason);
