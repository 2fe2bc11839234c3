/* A self-signed certificate for 127.0.0.1 and its key, as PEM files. */
#pragma once

#include "core/base/base.h"

MUST_USE bool certificate_write(const char *certificate_path, const char *key_path,
                                struct error *error);
