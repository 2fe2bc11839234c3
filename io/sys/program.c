#include "io/sys/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

void program_reserve_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0)
            INVARIANT(open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) == stream);
    }
}

bool program_heeds_hangup(void)
{
    struct sigaction action;
    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}
