#include "interpose/child_env.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/base/util.h"
#include "core/config/settings.h"

#define PRELOAD "LD_PRELOAD"

enum rule {
    IF_MISSING,
    ALWAYS,
    OR_LONGER, /* a nested `vramcap run` appends to it */
};

static struct {
    char *entry; /* NAME=value, or null */
    enum rule rule;
} variables[OPTION_COUNT];
static const char *library;
static bool follows; /* even into an environment that no longer preloads us */

static void offer(enum option_id id, const char *value, enum rule rule)
{
    if (value)
        variables[id].entry = text_printf("%s=%s", option_rows[id].variable, value);
    variables[id].rule = rule;
}

void child_env_prepare(const char *own_path)
{
    const struct settings *settings = settings_get();
    follows = *settings->error || limit_sources_follow(&settings->sources);
    char *folder = own_path && *own_path != '/' ? getcwd(NULL, 0) : NULL;
    if (folder)
        library = text_printf("%s/%s", folder, own_path);
    else if (own_path && *own_path == '/')
        library = own_path;
    free(folder);
    if (*settings->error) {
        /* So that a bad value stops CUDA in the children too. */
        for (int id = 0; id < OPTION_COUNT; id++)
            offer(id, settings->values[id], IF_MISSING);
        return;
    }
    char *sources = settings->sources.count ? limit_sources_format(&settings->sources) : NULL;
    offer(OPTION_INHERITED, sources, OR_LONGER);
    free(sources);
    offer(OPTION_JOB, settings->job, IF_MISSING);
    offer(OPTION_SCHEDULER_JOB, settings->values[OPTION_SCHEDULER_JOB], ALWAYS);
    offer(OPTION_STATE_DIR, settings->state_dir,
          limit_sources_enforce_shared(&settings->sources) ? ALWAYS : IF_MISSING);
    offer(OPTION_LOG, settings->log_dir, IF_MISSING);
    offer(OPTION_NO_LOG, settings->log_dir ? NULL : "1", IF_MISSING);
    offer(OPTION_LOG_MAX, settings->values[OPTION_LOG_MAX], IF_MISSING);
    offer(OPTION_LOG_READERS, settings->values[OPTION_LOG_READERS], IF_MISSING);
    offer(OPTION_LAUNCHER, settings->values[OPTION_LAUNCHER], IF_MISSING);
    offer(OPTION_LIFT, settings->values[OPTION_LIFT], IF_MISSING);
    bool observes;
    char grace[24];
    snprintf(grace, sizeof grace, "%u", (unsigned)(settings->host_grace / SECOND));
    offer(OPTION_HOST_GRACE,
          limit_sources_host_limit(&settings->sources, &observes) != UINT64_MAX ? grace : NULL,
          ALWAYS);
    offer(OPTION_RECORD, settings->values[OPTION_RECORD], IF_MISSING);
}

/* The loader takes the last of several. */
static const char *preload_in(char *const environment[])
{
    const char *last = "";
    for (; environment && *environment; environment++) {
        const char *value = option_entry_value(*environment, PRELOAD);
        last = value ? value : last;
    }
    return last;
}

enum listing {
    UNLISTED,
    LISTED_RELATIVE, /* and so lost if the child starts in another folder */
    LISTED,
};

static enum listing find_library(const char *preload)
{
    enum listing listing = UNLISTED;
    const char *name = text_file_name(library);
    size_t length = strlen(name);
    for (struct span rest = span_of(preload); rest.start && listing != LISTED;) {
        struct span path = span_next(&rest, ": ");
        if (path.length >= length && memcmp(path.start + path.length - length, name, length) == 0)
            listing = *path.start == '/' ? LISTED : LISTED_RELATIVE;
    }
    return listing;
}

struct child_env_room child_env_measure(char *const environment[])
{
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return (struct child_env_room){count + OPTION_COUNT + 2,
                                   sizeof PRELOAD + strlen(preload_in(environment)) +
                                       (library ? strlen(library) : 0) + 2};
}

static bool is_acceptable(enum option_id id, const char *entry)
{
    const char *wanted = variables[id].entry;
    bool is_relative_log = id == OPTION_LOG && settings_get()->values[id] &&
                           strcmp(strchr(entry, '=') + 1, settings_get()->values[id]) == 0;
    if (variables[id].rule == ALWAYS || is_relative_log)
        return strcmp(entry, wanted) == 0;
    return variables[id].rule == IF_MISSING || text_starts(entry, wanted);
}

/* The variable of ours that `entry` sets, or OPTION_COUNT. */
static int variable_of(const char *entry)
{
    int id = text_starts(entry, "VRAMCAP_") ? 0 : OPTION_COUNT;
    while (id < OPTION_COUNT && !option_entry_value(entry, option_rows[id].variable))
        id++;
    return id;
}

/* Fills `entries` with what is kept, and then what is added, from entries[*added] on. */
static bool complete(char *const environment[], char **entries, char *text, size_t *added)
{
    const char *preload = preload_in(environment);
    enum listing listing = library ? find_library(preload) : UNLISTED;
    if (!library || (listing == UNLISTED && !follows))
        return false;
    bool is_set[OPTION_COUNT + 1] = {false};
    size_t count = 0;
    for (; environment && *environment; environment++) {
        int id = variable_of(*environment);
        if ((listing != LISTED && option_entry_value(*environment, PRELOAD)) ||
            (id < OPTION_COUNT && variables[id].entry && !is_acceptable(id, *environment)))
            continue;
        is_set[id] = true;
        entries[count++] = *environment;
    }
    *added = count;
    /* A child that says where its log goes, or that it wants none, has chosen. */
    is_set[OPTION_NO_LOG] |= is_set[OPTION_LOG];
    for (int id = 0; id < OPTION_COUNT; id++)
        if (variables[id].entry && !is_set[id])
            entries[count++] = variables[id].entry;
    if (listing != LISTED) {
        entries[count++] = text;
        stpcpy(stpcpy(stpcpy(stpcpy(text, PRELOAD "="), preload), *preload ? ":" : ""), library);
    }
    entries[count] = NULL;
    return count > *added;
}

char *const *child_env_complete(char *const environment[], char **entries, char *text)
{
    size_t added;
    return complete(environment, entries, text, &added) ? entries : environment;
}

char *child_env_wrap_command(const char *command)
{
    struct child_env_room room = child_env_measure(environ);
    char *entries[room.entries];
    char text[room.text];
    size_t added;
    if (!command || !complete(environ, entries, text, &added))
        return NULL;
    size_t size = 4 * strlen(command) + 64;
    for (char **entry = entries + added; *entry; entry++)
        size += 4 * strlen(*entry) + 4;
    char *wrapped = malloc(size);
    if (!wrapped)
        return NULL;
    char *at = stpcpy(wrapped, "export");
    for (char **entry = entries + added; *entry; entry++)
        at = text_quote(stpcpy(at, " "), *entry);
    stpcpy(text_quote(stpcpy(at, "; exec /bin/sh -c "), command), " sh");
    return wrapped;
}
