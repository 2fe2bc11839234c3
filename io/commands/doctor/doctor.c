#include "io/commands/doctor/doctor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/sys/clock.h"
#include "io/sys/printable.h"

/* The difference between two clocks that earns a warning: far above a slow round trip, and far
 * below the hour by which the key window falls short of Stripe's. */
enum {
    SKEW_LIMIT_S = 30
};

void doctor_report(struct doctor *doctor, enum severity severity, const char *check,
                   const char *format, ...)
{
    static const char *const names[] = {"ok", "warning", "failure"};
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char *printable = printable_copy(text);
    if (doctor->json) {
        json_array_append_new(doctor->json, json_pack("{ss ss ss}", "check", check, "result",
                                                      names[severity], "detail", printable));
    } else {
        printf("%-8s %-15s %s\n", names[severity], check, printable);
        fflush(stdout);
    }
    free(printable);
    if (severity > doctor->worst)
        doctor->worst = severity;
}

void doctor_fail(struct doctor *doctor, const char *check, const struct error *error)
{
    doctor_report(doctor, SEVERITY_FAILURE, check, "%s", error->message);
}

void doctor_check_clock(struct doctor *doctor, const char *check, const char *whose,
                        int64_t unix_ms)
{
    int64_t ahead_s = (unix_ms - clock_unix_ms()) / 1000;
    if (imaxabs(ahead_s) <= SKEW_LIMIT_S)
        doctor_report(doctor, SEVERITY_OK, check, "within %d s of this machine's", SKEW_LIMIT_S);
    else
        doctor_report(doctor, SEVERITY_WARNING, check,
                      "%s's clock is %jd s %s this machine's; set the clocks with NTP", whose,
                      imaxabs(ahead_s), ahead_s > 0 ? "ahead of" : "behind");
}
