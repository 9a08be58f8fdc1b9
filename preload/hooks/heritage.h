/* What a child's environment must hold for the job's limits and log to follow it. Mending one
 * uses no malloc and no lock, since the caller may be a child of vfork. */
#ifndef VRAMCAP_HERITAGE_H
#define VRAMCAP_HERITAGE_H

#include <stddef.h>

/* Call it once, before the others, with the path that this library was loaded by. */
void heritage_prepare(const char *own_path);

struct heritage_room {
    size_t entries;
    size_t text;
};

struct heritage_room heritage_measure(char *const environment[]);

/* Returns `environment` itself if it lacks nothing, and otherwise `entries`. */
char *const *heritage_mend(char *const environment[], char **entries, char *text);

/* For system and popen, which read `environ` out of our reach. Returns null if that lacks nothing;
 * else a shell command, from malloc, that runs `command` in a mended environment. */
char *heritage_wrap_command(const char *command);

#endif
