#include "util/child.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/util.h"

/* False if the child took too long, or wrote too much. */
static bool collect(const struct child *child, int input)
{
    uint64_t deadline = clock_now() + child->timeout;
    struct pollfd source = {input, POLLIN, 0};
    for (size_t size = 0;;) {
        char excess;
        int wait = child->timeout ? (int)(sub_u64(deadline, clock_now()) / MILLISECOND) : -1;
        if (poll(&source, 1, wait) <= 0)
            return false;
        if (size == child->room)
            return read(input, &excess, 1) == 0;
        ssize_t got = read(input, (char *)child->answer + size, child->room - size);
        if (got <= 0)
            return got == 0;
        size += (size_t)got;
    }
}

bool child_become(uid_t user)
{
    const struct passwd *entry = getpwuid(user);
    gid_t group = entry ? entry->pw_gid : CHILD_NOBODY;
    return (entry ? initgroups(entry->pw_name, group) : setgroups(0, NULL)) == 0 &&
           setgid(group) == 0 && setuid(user) == 0;
}

int child_run(struct child child)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    /* If we were started with SIGCHLD ignored, the child's status would be lost. */
    struct sigaction original;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &original);
    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0)
        _exit(child.work(child.context, ends[1]));
    close(ends[1]);
    int status = -1;
    if (pid > 0 && !collect(&child, ends[0])) {
        kill(-pid, SIGKILL);
        kill(pid, SIGKILL);
    }
    close(ends[0]);
    if (pid > 0)
        waitpid(pid, &status, 0);
    sigaction(SIGCHLD, &original, NULL);
    return status;
}
