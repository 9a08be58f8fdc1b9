#include "analysis/live_jobs.h"

#include <dirent.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/message.h"

struct tally {
    struct entry entry;
    struct node_job job;
};

/* Slots of ended processes count towards the peak and the refusals until they are taken again. */
static void add_slot(struct table *tallies, const struct quota_slot *slot, bool lives)
{
    bool is_new;
    uint64_t key = hash_bytes(slot->job, &slot->uuid, sizeof slot->uuid);
    struct node_job *job =
        &((struct tally *)alloc_entry(tallies, key, sizeof(struct tally), &is_new))->job;
    job->peak = max_u64(job->peak, slot->job_peak);
    job->refusals = add_u64(job->refusals, slot->refusals);
    if (!lives)
        return;
    if (!job->processes++) {
        job->key = slot->job;
        job->uuid = slot->uuid;
        memcpy(job->name, slot->job_name, sizeof job->name - 1);
        memcpy(job->command, slot->command, sizeof job->command - 1);
        memset(job->limits, 0xff, sizeof job->limits);
    }
    job->charged = add_u64(job->charged, slot->held);
    job->peak = max_u64(job->peak, job->charged);
    job->observes |= slot->observed != 0;
    for (int scope = 0; scope < SOURCE_SCOPES; scope++)
        job->limits[scope] = min_u64(job->limits[scope], slot->limits[scope]);
}

/* By pread and never through the mapping, which the file's owner could make fatal to root. */
static void read_slots(int descriptor, struct table *tallies)
{
    unsigned used = 0;
    if (pread(descriptor, &used, sizeof used, offsetof(struct quota_map, used)) != sizeof used)
        return;
    for (unsigned i = 0; i < min_u64(used, QUOTA_SLOTS); i++) {
        struct quota_slot slot;
        off_t offset = (off_t)(offsetof(struct quota_map, slots) + i * sizeof slot);
        if (pread(descriptor, &slot, sizeof slot, offset) == sizeof slot)
            add_slot(tallies, &slot, slot.token && quota_file_slot_lives(descriptor, i));
    }
}

static bool read_user(const char *state_dir, uid_t uid, struct node_jobs *jobs)
{
    struct quota_file file;
    if (!quota_file_open(&file, state_dir, uid, QUOTA_EXISTING)) {
        if (*file.error)
            message("cannot read %s", file.error);
        return !*file.error;
    }
    struct table tallies = {0};
    int descriptor = quota_file_descriptor(&file);
    if (descriptor >= 0) {
        read_slots(descriptor, &tallies);
        close(descriptor);
    }
    quota_file_close(&file);
    const struct passwd *user = getpwuid(uid);
    TABLE_EACH(struct tally, tally, &tallies) {
        tally->job.uid = uid;
        if (user)
            snprintf(tally->job.user, sizeof tally->job.user, "%s", user->pw_name);
        else
            snprintf(tally->job.user, sizeof tally->job.user, "%u", uid);
        if (tally->job.processes)
            LIST_ADD(jobs->list, tally->job);
    }
    table_clear(&tallies);
    return true;
}

static int by_user_job_and_gpu(const void *left, const void *right)
{
    const struct node_job *a = left;
    const struct node_job *b = right;
    int order = ORDER(a->uid, b->uid);
    order = order ? order : strcmp(a->name, b->name);
    order = order ? order : memcmp(&a->uuid, &b->uuid, sizeof a->uuid);
    return order ? order : ORDER(a->key, b->key);
}

/* One user's bad file costs a message, and hides nobody else's jobs. */
static bool read_everyone(const char *state_dir, struct node_jobs *jobs)
{
    DIR *folder = opendir(state_dir);
    if (!folder) {
        message("cannot read %s: %s", state_dir, strerror(errno));
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!text_starts(entry->d_name, QUOTA_FOLDER_PREFIX))
            continue;
        uid_t uid = (uid_t)strtoul(entry->d_name + strlen(QUOTA_FOLDER_PREFIX), NULL, 10);
        char name[32];
        snprintf(name, sizeof name, QUOTA_FOLDER_PREFIX "%u", uid);
        if (strcmp(name, entry->d_name) == 0)
            read_user(state_dir, uid, jobs);
    }
    closedir(folder);
    return true;
}

bool node_read(const char *state_dir, struct node_jobs *jobs)
{
    jobs->list.count = 0;
    bool is_read =
        geteuid() ? read_user(state_dir, geteuid(), jobs) : read_everyone(state_dir, jobs);
    LIST_SORT(jobs->list, by_user_job_and_gpu);
    return is_read;
}
