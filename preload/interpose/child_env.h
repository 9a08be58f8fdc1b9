/* What a child's environment must hold for the job's limits and log to follow it. Completing one
 * uses no malloc and no lock, since the caller may be a child of vfork. */
#ifndef VRAMCAP_CHILD_ENV_H
#define VRAMCAP_CHILD_ENV_H

#include <stddef.h>

/* Call it once, before the others, with the path that this library was loaded by. */
void child_env_prepare(const char *own_path);

struct child_env_room {
    size_t entries;
    size_t text;
};

struct child_env_room child_env_measure(char *const environment[]);

/* Returns `environment` itself if it lacks nothing, and otherwise `entries`. */
char *const *child_env_complete(char *const environment[], char **entries, char *text);

/* For system and popen, which read `environ` out of our reach. Returns null if that lacks nothing;
 * else a shell command, from malloc, that runs `command` in a completed environment. */
char *child_env_wrap_command(const char *command);

#endif
