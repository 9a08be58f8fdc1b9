#include "site/scheduler.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_MAX (8 * MIB)
#define USUAL_BIN "/usr/bin:/usr/local/bin"

enum {
    USUAL_TIMEOUT = 10,
    ANSWER_SECONDS = 24 * 3600,
    FAILURE_SECONDS = 60,
};

struct answer {
    uint64_t question; /* the hash of the policy's part in it */
    uint64_t is_known;
    struct scheduled request;
};

const char *scheduler_number(const char *variable)
{
    const char *text = getenv(variable);
    return text && *text && strlen(text) < 12 && !text[strspn(text, "0123456789")] ? text : NULL;
}

struct scheduler_job scheduler_identify(void)
{
    struct scheduler_job job = {0};
    if (!slurm_identify(&job))
        grid_engine_identify(&job);
    return job;
}

static uint64_t timeout_of(const struct policy *policy)
{
    return policy_number(policy, POLICY_SCHEDULER_TIMEOUT, USUAL_TIMEOUT) * SECOND;
}

/* The job's own PATH comes last, so that it cannot stand in for a client that is installed. */
static void become_client(const struct policy *policy, const char *const *command, int output)
{
    const char *path = getenv("PATH");
    setenv("PATH",
           policy_text(policy, POLICY_SCHEDULER_BIN,
                       alloc_text(USUAL_BIN ":%s", path ? path : "/bin")),
           1);
    setpgid(0, 0);
    dup2(output, STDOUT_FILENO);
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDERR_FILENO);
    execvp(command[0], (char *const *)command);
    _exit(EXIT_FAILURE);
}

char *scheduler_run(const struct policy *policy, const char *const *command)
{
    int ends[2];
    struct sigaction original;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &original);
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        become_client(policy, command, ends[1]);
    char *output = alloc_zeroed(OUTPUT_MAX + 1);
    int status = -1;
    if (child > 0) {
        close(ends[1]);
        ssize_t got = 1;
        uint64_t deadline = clock_now() + timeout_of(policy);
        struct pollfd source = {ends[0], POLLIN, 0};
        for (size_t size = 0; got > 0 && size < OUTPUT_MAX; size += (size_t)got)
            got = poll(&source, 1, (int)(sub_u64(deadline, clock_now()) / MILLISECOND)) > 0
                      ? read(ends[0], output + size, OUTPUT_MAX - size)
                      : -1;
        if (got) {
            kill(-child, SIGKILL);
            kill(child, SIGKILL);
        }
        close(ends[0]);
        waitpid(child, &status, 0);
    }
    sigaction(SIGCHLD, &original, NULL);
    if (status == 0)
        return output;
    free(output);
    return NULL;
}

static void forget_old_answers(int folder)
{
    DIR *listing = fdopendir(dup(folder));
    struct stat status;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode) && status.st_mtime + ANSWER_SECONDS < time(NULL))
            unlinkat(folder, entry->d_name, 0);
    if (listing)
        closedir(listing);
}

/* -1 if there is no private place for it; the scheduler is then simply asked each time. */
static int open_answer(const char *state_dir, const char *name)
{
    const char *path = alloc_text("%s/vramcap-requests-%u", state_dir, geteuid());
    mkdir(path, 0700);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return -1;
    struct stat status;
    int file = -1;
    if (fstat(folder, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077)) {
        forget_old_answers(folder);
        file = openat(folder, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    }
    close(folder);
    return file;
}

static uint64_t question_of(const struct policy *policy)
{
    static const int keys[] = {POLICY_GPU_RESOURCE, POLICY_HOST_RESOURCES, POLICY_SHARD_SIZE,
                               POLICY_SCHEDULER_BIN};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        hash = hash_text(hash, policy_text(policy, keys[i], ""));
    return hash;
}

bool scheduler_request(const struct scheduler_job *job, const struct policy *policy,
                       const char *state_dir, struct scheduled *request)
{
    /* A node's tasks start together. One asks, and the others wait for it, though not for ever. */
    int file = open_answer(state_dir, job->name);
    for (uint64_t deadline = clock_now() + 2 * timeout_of(policy);
         file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && clock_now() < deadline;)
        usleep(10000);
    struct answer answer;
    struct stat status;
    if (file < 0 || pread(file, &answer, sizeof answer, 0) != sizeof answer ||
        fstat(file, &status) != 0 || answer.question != question_of(policy) ||
        (!answer.is_known && status.st_mtime + FAILURE_SECONDS < time(NULL))) {
        answer = (struct answer){.question = question_of(policy)};
        answer.is_known = job->ask(policy, &answer.request);
        if (file >= 0 && pwrite(file, &answer, sizeof answer, 0) != sizeof answer)
            (void)!ftruncate(file, 0);
    }
    if (file >= 0)
        close(file);
    *request = answer.is_known ? answer.request : (struct scheduled){0};
    return answer.is_known;
}
