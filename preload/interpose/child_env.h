/* What a child's environment must hold for the job's limits and log to follow it. Completing one
 * uses no malloc and no lock, since the caller may be a child of vfork. */
#ifndef VRAMCAP_CHILD_ENV_H
#define VRAMCAP_CHILD_ENV_H

#include "core/base/program.h"

/* Call it once, before the others, with the path that this library was loaded by. */
void child_env_prepare(const char *own_path);

/* For the caller's stack. A larger environment is copied to a mapping. */
struct child_env_room {
    char *words[256];
};

/* Returns `environment` itself, or a copy with what it lacked. A foreign program's copy does not
 * preload us. Call child_env_release once it has been used. */
char *const *child_env_for(enum program_kind kind, char *const environment[],
                           struct child_env_room *room);
void child_env_release(void);

/* For system and popen, which read `environ` out of our reach. Returns null if that lacks nothing;
 * else a shell command, from malloc, that runs `command` in a completed environment. */
char *child_env_wrap_command(const char *command);

#endif
