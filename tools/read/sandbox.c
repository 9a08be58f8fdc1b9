#include "read/sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/message.h"
#include "read/watchdog.h"
#include "util/alloc.h"
#include "util/child.h"

#define PATIENCE (30 * SECOND)
#define PATIENCE_IN_ALL (600 * SECOND)
#define MEMORY_MAX (4 * GIB)

enum {
    LOSSES_MAX = 3,
};

struct question {
    sandbox_work *work; /* the sandbox is a fork, so it has the same addresses */
    uint64_t details[16];
    char path[PATH_MAX];
};

static uid_t client;
static pid_t sandbox;
static int line = -1;
static unsigned losses;
static uint64_t waited;

static void dismiss(void)
{
    if (line < 0)
        return;
    close(line);
    line = -1;
    kill(sandbox, SIGKILL);
    waitpid(sandbox, NULL, WNOHANG); /* it may be stuck in a file system that does not answer */
}

void sandbox_act_for(uid_t owner)
{
    if (geteuid() != 0 || !owner || owner == client)
        return;
    client = client ? CHILD_NOBODY : owner;
    dismiss();
}

/* It keeps neither the terminal nor any file of the reader's. */
static void let_go_of_all_but(int kept)
{
    setsid();
    int nothing = open("/dev/null", O_RDWR);
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor != kept && descriptor != dirfd(listing))
            dup2(nothing, descriptor);
    }
    if (listing)
        closedir(listing);
}

static _Noreturn void serve(int end)
{
    static struct question question;
    static struct sandbox_answer answer;
    let_go_of_all_but(end);
    if (client && !child_become(client))
        _exit(EXIT_FAILURE);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);
    watchdog_restart(MEMORY_MAX, PATIENCE_IN_ALL);
    while (recv(end, &question, sizeof question, 0) > 0) {
        struct stat status;
        answer.size = 0;
        if (stat(question.path, &status) == 0 && S_ISREG(status.st_mode))
            question.work(question.path, question.details, &answer);
        /* One byte more, since an empty message reads as the end. */
        send(end, answer.texts, answer.size + 1, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

static bool appoint(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    line = ends[0];
    if ((sandbox = fork()) == 0)
        serve(ends[1]);
    close(ends[1]);
    if (sandbox < 0) {
        close(line);
        line = -1;
    }
    return sandbox > 0;
}

/* Returns null, or what went wrong. */
static const char *exchange(const struct question *question, struct sandbox_answer *answer)
{
    send(line, question, offsetof(struct question, path) + strlen(question->path) + 1,
         MSG_NOSIGNAL | MSG_DONTWAIT);
    uint64_t start = clock_now();
    int ready;
    do {
        uint64_t left = sub_u64(start + PATIENCE, clock_now());
        ready = poll(&(struct pollfd){line, POLLIN, 0}, 1, (int)(left / MILLISECOND));
    } while (ready < 0 && errno == EINTR);
    waited += clock_now() - start;
    if (ready <= 0)
        return "reading it took more than 30 s";
    ssize_t got = recv(line, answer->texts, sizeof answer->texts, 0);
    if (got <= 0)
        return "reading it ended in a crash, or took too much memory";
    answer->size = (size_t)got - 1;
    answer->texts[answer->size] = '\0';
    return waited > PATIENCE_IN_ALL ? "such files have taken ten minutes" : NULL;
}

struct sandbox_answer *sandbox_ask(sandbox_work *work, const char *path, const void *details,
                                   size_t size)
{
    static struct question question;
    static struct sandbox_answer answer;
    answer.size = answer.taken = 0;
    if (losses == LOSSES_MAX || strlen(path) >= sizeof question.path)
        return &answer;
    question.work = work;
    memcpy(question.details, details, min_u64(size, sizeof question.details));
    stpcpy(question.path, path);
    const char *why = line >= 0 || appoint() ? exchange(&question, &answer) : strerror(errno);
    if (why) {
        losses = line < 0 || waited > PATIENCE_IN_ALL ? LOSSES_MAX : losses + 1;
        dismiss();
        message("gave up on %.500s%s: %s", path,
                losses == LOSSES_MAX ? ", and on all further names and source lines" : "", why);
    }
    return &answer;
}

void sandbox_put(struct sandbox_answer *answer, const char *text)
{
    size_t length = text ? strnlen(text, SANDBOX_TEXT_MAX) : 0;
    if (answer->size + length >= SANDBOX_ANSWER_MAX)
        length = 0;
    if (answer->size == SANDBOX_ANSWER_MAX)
        return;
    memcpy(answer->texts + answer->size, text ? text : "", length);
    answer->size += length;
    answer->texts[answer->size++] = '\0';
}

char *sandbox_take(struct sandbox_answer *answer)
{
    if (answer->taken >= answer->size)
        return NULL;
    const char *text = answer->texts + answer->taken;
    answer->taken += strlen(text) + 1;
    return *text ? must(strdup(text)) : NULL;
}
