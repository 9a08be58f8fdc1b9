#include "site/scheduler.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/child.h"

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

/* A job that is in two schedulers' jobs belongs to the earlier row. */
static const struct scheduler *const schedulers[] = {&scheduler_slurm, &scheduler_grid_engine};

struct scheduler_job scheduler_identify(void)
{
    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        const char *name = schedulers[i]->job_name();
        if (name)
            return (struct scheduler_job){schedulers[i], name,
                                          getenv(schedulers[i]->queue_variable)};
    }
    return (struct scheduler_job){0};
}

const struct scheduler *scheduler_named(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        if (strcmp(word, schedulers[i]->word) == 0)
            return schedulers[i];
    return NULL;
}

void scheduler_forget_others(const struct scheduler *own)
{
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        if (schedulers[i] != own)
            unsetenv(schedulers[i]->job_variable);
}

bool scheduler_is_in_task(const struct scheduler_job *job)
{
    return job->scheduler && job->scheduler->task_variable && getenv(job->scheduler->task_variable);
}

static uint64_t timeout_of(const struct policy *policy)
{
    return policy_number(policy, POLICY_SCHEDULER_TIMEOUT, USUAL_TIMEOUT) * SECOND;
}

struct client {
    const struct policy *policy;
    const char *const *command;
};

/* The job's own PATH comes last, so that it cannot stand in for a client that is installed. */
static int become_client(const void *context, int output)
{
    const struct client *client = context;
    const char *path = getenv("PATH");
    setenv("PATH",
           policy_text(client->policy, POLICY_SCHEDULER_BIN,
                       alloc_text(USUAL_BIN ":%s", path ? path : "/bin")),
           1);
    setpgid(0, 0);
    dup2(output, STDOUT_FILENO);
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDERR_FILENO);
    execvp(client->command[0], (char *const *)client->command);
    return EXIT_FAILURE;
}

char *scheduler_run(const struct policy *policy, const char *const *command)
{
    char *output = alloc_zeroed(OUTPUT_MAX + 1);
    struct client client = {policy, command};
    if (child_run((struct child){become_client, &client, output, OUTPUT_MAX, timeout_of(policy)}) ==
        0)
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
        answer.is_known = job->scheduler->ask(policy, &answer.request);
        if (file >= 0 && pwrite(file, &answer, sizeof answer, 0) != sizeof answer)
            (void)!ftruncate(file, 0);
    }
    if (file >= 0)
        close(file);
    *request = answer.is_known ? answer.request : (struct scheduled){0};
    return answer.is_known;
}
