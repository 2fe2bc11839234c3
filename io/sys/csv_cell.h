/* Users' text in a CSV file that a spreadsheet will open. */
#pragma once

#include "core/base/buffer.h"

/* Adds one cell, quoted where it needs to be. An apostrophe goes before whatever a spreadsheet
 * could run as a formula, also one that splits the line at semicolons or tabs. */
void csv_cell_add(struct buffer *line, const char *text);
