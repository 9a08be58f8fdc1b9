#include "site/policy.h"

#include <errno.h>
#include <grp.h>
#include <ini.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/size.h"

enum {
    NUMBER_MAX = 100000
};

enum rank {
    RANK_NOT_OURS,
    RANK_DEFAULT,
    RANK_QUEUE,
    RANK_GROUP,
    RANK_USER,
};

enum form {
    FORM_OPTION, /* checked as the option `like` is */
    FORM_NUMBER,
    FORM_TEXT,
};

static const struct key {
    const char *name;
    int key;
    enum form form;
    enum option_id like;
} own_keys[] = {
    {"default_limit", POLICY_DEFAULT_LIMIT, FORM_OPTION, OPTION_LIMIT},
    {"default_job_limit", POLICY_DEFAULT_LIMIT + OPTION_JOB_LIMIT, FORM_OPTION, OPTION_LIMIT},
    {"default_user_limit", POLICY_DEFAULT_LIMIT + OPTION_USER_LIMIT, FORM_OPTION, OPTION_LIMIT},
    {"default_host_limit", POLICY_DEFAULT_LIMIT + OPTION_HOST_LIMIT, FORM_OPTION,
     OPTION_HOST_LIMIT},
    {"enabled", POLICY_ENABLED, FORM_OPTION, OPTION_QUIET},
    {"exempt", POLICY_EXEMPT, FORM_OPTION, OPTION_QUIET},
    {"log_readers", OPTION_LOG_READERS, FORM_OPTION, OPTION_LOG_READERS},
    {"log_keep_days", POLICY_LOG_KEEP_DAYS, FORM_NUMBER, 0},
    {"host_grace", OPTION_HOST_GRACE, FORM_OPTION, OPTION_HOST_GRACE},
    {"gpu_resource", POLICY_GPU_RESOURCE, FORM_TEXT, 0},
    {"host_resources", POLICY_HOST_RESOURCES, FORM_TEXT, 0},
    {"shard_size", POLICY_SHARD_SIZE, FORM_OPTION, OPTION_HOST_LIMIT},
    {"divide_among_gpus", POLICY_DIVIDE, FORM_OPTION, OPTION_QUIET},
    {"fallback_job_limit", POLICY_FALLBACK, FORM_OPTION, OPTION_LIMIT},
    {"scheduler_bin", POLICY_SCHEDULER_BIN, FORM_TEXT, 0},
    {"scheduler_timeout", POLICY_SCHEDULER_TIMEOUT, FORM_NUMBER, 0},
};

struct reading {
    struct policy *policy;
    const char *queue;
    FILE *file;
    int line;
    const char *error;
    int error_line;
    struct table seen;
};

static int fail(struct reading *reading, const char *why)
{
    if (!reading->error) {
        reading->error = why;
        reading->error_line = reading->line;
    }
    return 0;
}

/* It counts lines, and drops indentation, which inih would take for a continued value. */
static char *next_line(char *out, int room, void *data)
{
    struct reading *reading = data;
    char *line = NULL;
    size_t size = 0;
    ssize_t length = reading->error ? -1 : getline(&line, &size, reading->file);
    if (length >= 0) {
        reading->line++;
        struct span text = span_trim((struct span){line, (size_t)length});
        if (memchr(line, '\0', (size_t)length))
            fail(reading, "this is not UTF-8 text; save the file as UTF-8");
        if (memchr(text.start, '\r', text.length))
            fail(reading, "lines end in a carriage return alone; save the file with LF or CRLF");
        for (size_t i = 0; i < text.length; i++)
            if ((text.start[i] == '#' || text.start[i] == ';') &&
                (!i || strchr(" \t", text.start[i - 1])))
                text.length = i;
        if (text.length >= (size_t)room - 2)
            fail(reading, alloc_text("the line is longer than %d bytes", room - 3));
        snprintf(out, (size_t)room, "%.*s\n", (int)text.length, text.start);
    }
    free(line);
    return length >= 0 ? out : NULL;
}

static bool is_user(const char *name)
{
    const struct passwd *user = getpwuid(getuid());
    return (user && strcmp(user->pw_name, name) == 0) ||
           strcmp(alloc_text("%u", getuid()), name) == 0;
}

static bool is_in_group(const char *name)
{
    char *end;
    gid_t id = (gid_t)strtoul(name, &end, 10);
    const struct group *group = *end ? getgrnam(name) : NULL;
    id = group ? group->gr_gid : id;
    return (group || !*end) && (getgid() == id || group_member(id));
}

/* -1 if it is no section of ours. */
static int rank_of(const struct reading *reading, const char *section)
{
    struct span rest = span_trim(span_of(section));
    struct span kind = span_next(&rest, " \t:");
    struct span typed = span_trim(rest.start ? rest : span_of(""));
    const char *name = alloc_span(typed);
    if (!*name)
        return !kind.length || span_is(kind, "default") ? RANK_DEFAULT : -1;
    if (strpbrk(name, " \t,\""))
        return -1;
    if (span_is(kind, "queue") || span_is(kind, "partition"))
        return reading->queue && strcmp(reading->queue, name) == 0 ? RANK_QUEUE : RANK_NOT_OURS;
    if (span_is(kind, "group"))
        return is_in_group(name) ? RANK_GROUP : RANK_NOT_OURS;
    if (span_is(kind, "user"))
        return is_user(name) ? RANK_USER : RANK_NOT_OURS;
    return -1;
}

static bool find_key(const char *typed, struct key *found)
{
    struct span trimmed = span_trim(span_of(typed));
    char *name = alloc_span(trimmed);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        if (strcasecmp(name, own_keys[i].name) == 0)
            return *found = own_keys[i], true;
    for (int id = 0; id < OPTION_FLAG_COUNT; id++)
        if (id != OPTION_POLICY &&
            strcasecmp(name, option_rows[id].variable + strlen("VRAMCAP_")) == 0)
            return *found = (struct key){typed, id, FORM_OPTION, id}, true;
    return false;
}

static const char *check(const struct key *key, const char *value)
{
    if (!*value)
        return "it is empty";
    if (key->form == FORM_NUMBER)
        return value[strspn(value, "0123456789")] || strtoul(value, NULL, 10) - 1 >= NUMBER_MAX
                   ? alloc_text("cannot use \"%s\": write a whole number from 1 to %d", value,
                                NUMBER_MAX)
                   : NULL;
    if (key->form == FORM_TEXT)
        return NULL;
    struct settings *trial = alloc_zeroed(sizeof *trial);
    trial->values[key->like] = value;
    return settings_parse(trial) ? NULL : strchr(trial->error, ' ') + 1;
}

static int take(void *data, const char *section, const char *name, const char *value)
{
    struct reading *reading = data;
    int rank = rank_of(reading, section);
    struct key key;
    if (rank < 0)
        return fail(reading,
                    alloc_text("this is in [%s], but a section is [default], or user, group, queue "
                               "or partition and one name",
                               section));
    if (!find_key(name, &key))
        return fail(reading, alloc_text("there is no key \"%s\"", name));
    struct span typed = span_trim(span_of(value));
    size_t length = typed.length;
    value = typed.start;
    bool is_quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    value = alloc_text("%.*s", (int)length - 2 * is_quoted, value + is_quoted);
    const char *why = check(&key, value);
    if (why)
        return fail(reading, alloc_text("%s: %s", name, why));
    bool is_new;
    alloc_entry(&reading->seen, hash_text((uint64_t)key.key, section), sizeof(struct entry),
                &is_new);
    if (!is_new)
        return fail(reading, alloc_text("%s is set twice in this section", name));
    if (rank != RANK_NOT_OURS && rank >= reading->policy->values[key.key].rank)
        reading->policy->values[key.key] = (struct policy_value){value, reading->line, rank};
    return 1;
}

const char *policy_read(struct policy *policy, const char *path, const char *queue)
{
    *policy = (struct policy){.path = path};
    struct reading reading = {.policy = policy, .queue = queue, .file = fopen(path, "re")};
    if (!reading.file)
        return alloc_text("cannot read the policy %s: %s", path, strerror(errno));
    int line = ini_parse_stream(next_line, &reading, take, &reading);
    int error = ferror(reading.file) ? errno : 0;
    fclose(reading.file);
    table_clear(&reading.seen);
    if (error)
        return alloc_text("cannot read the policy %s: %s", path, strerror(error));
    if (line && (!reading.error || line < reading.error_line))
        return alloc_text("%s:%d: this is neither a [section] nor a key = value", path, line);
    return reading.error ? alloc_text("%s:%d: %s", path, reading.error_line, reading.error) : NULL;
}

const char *policy_text(const struct policy *policy, int key, const char *usual)
{
    return policy->values[key].text ? policy->values[key].text : usual;
}

bool policy_switch(const struct policy *policy, int key, bool usual)
{
    return policy->values[key].text ? settings_truth(policy->values[key].text) == 1 : usual;
}

unsigned policy_number(const struct policy *policy, int key, unsigned usual)
{
    return policy->values[key].text ? (unsigned)strtoul(policy->values[key].text, NULL, 10) : usual;
}
