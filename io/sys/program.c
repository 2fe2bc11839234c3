#include "io/sys/program.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/base.h"

char *program_beside(const char *name)
{
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return must_copy(name);
    char *path = must_format("%.*s/%s", (int)(strrchr(self, '/') - self), self, name);
    free(self);
    return path;
}
