/* The line at the foot of a terminal that says how far a command is. Where standard error is no
 * terminal, none of this does anything. Safe from any thread. */
#pragma once

#include "core/base/base.h"

bool progress_is_shown(void);

/* Redraws the line; NULL removes it. */
void progress_show(const char *text);

/* For each step of a loop: "Read 20,000", which shows once the command has been quiet for a second.
 */
void progress_count(const char *verb, int64_t count);

/* The same with a bar before the text. */
void progress_part(double part, const char *text);

/* From here on, a command that has been quiet for a second shows that it is at work, and for how
 * long it has been. What it prints takes the line's place. */
void progress_start(void);
void progress_stop(void);

/* While the command waits for a person, or for nothing. */
void progress_rest(bool is_resting);

/* Writes a line to standard error, above this one. */
void progress_print_above(const char *line);
