/* The members of JSON commands that no field is read from, to tell the person who sends a file. */
#pragma once

#include "core/input/command_field.h"

/* Adds the object's to `rules->ignored`, each once, until that fills a few lines. */
void ignored_fields_note(const struct command_rules *rules, const json_t *object);
