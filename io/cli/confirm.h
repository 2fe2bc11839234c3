/* Asking before a decision. */
#pragma once

#include "core/base/base.h"

/* True at once when `yes` (--yes) is set. Otherwise asks on standard error and reads a line of
 * standard input; anything but "y" or "yes" is false, with an error that says nothing changed. */
MUST_USE bool cli_confirm(bool yes, const char *question, struct error *error);
