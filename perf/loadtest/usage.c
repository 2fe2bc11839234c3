#include "perf/loadtest/usage.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Places as proc(5) counts them. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_CHILDREN_USER = 16,
    STAT_CHILDREN_SYSTEM = 17,
    MACHINE_IDLE = 4,
    MACHINE_IO_WAIT = 5,
    MACHINE_LAST = 8,
};

/* The start of a file. */
struct head {
    char text[4096];
};

static struct head read_head(const char *path)
{
    struct head head = {0};
    FILE *file = fopen(path, "re");
    if (file) {
        head.text[fread(head.text, 1, sizeof head.text - 1, file)] = '\0';
        fclose(file);
    }
    return head;
}

static struct head read_process(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return read_head(path);
}

static int64_t stat_number(pid_t pid, int place)
{
    struct head stat = read_process(pid, "stat");
    /* The name before the state may itself hold spaces and brackets. */
    const char *at = strrchr(stat.text, ')');
    for (int field = STAT_STATE; at && field <= place; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : 0;
}

int64_t usage_cpu_us(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

int64_t usage_family_cpu_us(pid_t pid)
{
    DIR *processes = pid > 0 ? opendir("/proc") : NULL;
    if (!processes)
        return 0;
    int64_t ended = stat_number(pid, STAT_CHILDREN_USER) + stat_number(pid, STAT_CHILDREN_SYSTEM);
    int64_t used_us = usage_cpu_us(pid) + ended * 1000000 / sysconf(_SC_CLK_TCK);
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t other = (pid_t)strtol(entry->d_name, NULL, 10);
        if (other > 0 && stat_number(other, STAT_PARENT) == pid)
            used_us += usage_cpu_us(other);
    }
    closedir(processes);
    return used_us;
}

/* getrusage() would also count the copy of us that the process was before its exec. */
int64_t usage_peak_rss_bytes(pid_t pid)
{
    static const char label[] = "\nVmHWM:";
    struct head status = read_process(pid, "status");
    const char *at = strstr(status.text, label);
    return at ? strtoll(at + strlen(label), NULL, 10) * 1024 : 0;
}

pid_t usage_parent_if_titled(pid_t pid, const char *text)
{
    struct head title = read_process(pid, "cmdline");
    return strstr(title.text, text) ? (pid_t)stat_number(pid, STAT_PARENT) : 0;
}

struct machine_time usage_machine_time(void)
{
    struct head stat = read_head("/proc/stat");
    struct machine_time time = {0};
    char *at = stat.text + strcspn(stat.text, " ");
    for (int field = 1; field <= MACHINE_LAST; field++) {
        int64_t ticks = strtoll(at, &at, 10);
        time.total += ticks;
        time.busy += field == MACHINE_IDLE || field == MACHINE_IO_WAIT ? 0 : ticks;
    }
    return time;
}
