/* Logs the lines of the user's Python that are in stacks, since people edit a script as soon as it
 * has failed. A file is read once, and only if it has not changed since the program began, so what
 * is logged is what ran. The caller holds the stacks' lock. */
#ifndef VRAMCAP_STACKS_SOURCE_H
#define VRAMCAP_STACKS_SOURCE_H

#include <stdint.h>

struct source_file {
    const struct source_file *next;
    const char *path;
    const char *text; /* null if it could not be had */
};

void source_keep(const char *path, uint32_t line);

/* Needs no lock: a file is whole before it is listed, and stays. */
const struct source_file *source_files(void);

#endif
