/* A command from the cells of one row. */
#pragma once

#include "core/input/csv_header.h"

/* Refuses what a spreadsheet has damaged, and leaves every other rule to command_from_json. */
struct command *csv_row_read(const struct csv_header *header, const struct command_rules *rules,
                             const struct cell *cells, size_t count, struct refusal *refusal);
