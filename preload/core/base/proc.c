#include "core/base/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* PROC_PID_INIT_INO: the kernel gives its first PID namespace this fixed number. */
#define HOST_PID_NAMESPACE 0xeffffffcU

enum {
    STATE_FIELD = 3,
    START_FIELD = 22,
};

size_t proc_read(const char *path, char *out, size_t room)
{
    ssize_t length = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        length = read(file, out, room - 1);
        close(file);
    }
    length = length < 0 ? 0 : length;
    out[length] = '\0';
    return (size_t)length;
}

uint64_t proc_start_ticks(uint32_t pid)
{
    char path[32];
    char stat[1024];
    snprintf(path, sizeof path, "/proc/%u/stat", pid);
    proc_read(path, stat, sizeof stat);
    const char *at = strrchr(stat, ')');
    if (!at || at[1] != ' ' || at[2] == 'Z' || at[2] == 'X')
        return 0;
    for (int field = STATE_FIELD; at && field <= START_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

uint64_t proc_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

bool proc_has_host_pids(void)
{
    return proc_pid_namespace() == HOST_PID_NAMESPACE;
}

void proc_boot_id(char out[40])
{
    proc_read("/proc/sys/kernel/random/boot_id", out, 40);
    out[strcspn(out, "\n")] = '\0';
}
