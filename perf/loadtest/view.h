/* A trial's report for people: on a terminal, or as a page. */
#pragma once

#include <jansson.h>

#include "io/sys/output.h"

/* The caller frees each table and text. */
struct table view_setup(const json_t *report);
struct table view_figures(const json_t *report);
struct table view_money(const json_t *report);
char *view_story(const json_t *report); /* of the commands and the kill */
char *view_verdict(const json_t *report);

/* The story, the money and the verdict, on standard output. */
void view_print_money(const json_t *report);

MUST_USE bool view_write_page(const json_t *report, const char *path, struct error *error);
