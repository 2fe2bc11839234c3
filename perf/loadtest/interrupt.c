#include "perf/loadtest/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

#include "io/sys/clock.h"

static atomic_bool interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = true;
}

void interrupt_catch(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    struct sigaction hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Under nohup it stays ignored. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

bool interrupt_check(struct error *error)
{
    return !interrupted || error_set(error, "interrupted");
}

bool interrupt_sleep(int64_t duration_ms, struct error *error)
{
    clock_sleep_ms(duration_ms);
    return interrupt_check(error);
}
