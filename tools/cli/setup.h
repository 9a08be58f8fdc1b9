/* What `run` and `env` share: from flags and inherited variables to the job's environment. */
#ifndef VRAMCAP_SETUP_H
#define VRAMCAP_SETUP_H

#include "analysis/alloc.h"
#include "base/settings.h"

struct variable {
    const char *name;
    const char *value; /* null to remove it */
};

struct setup {
    struct settings settings;
    LIST(struct variable) variables;
};

enum setup_outcome {
    SETUP_READY,
    SETUP_HELP,
    SETUP_BAD_USAGE, /* this and the next come after a message */
    SETUP_FAILED,
};

/* Leaves `optind` at the first word that is no option. */
enum setup_outcome setup_prepare(struct setup *setup, int count, char **arguments);

void setup_apply(const struct setup *setup);

/* Prints `before`, the options, and `after`. Returns the exit status. */
int setup_help(const char *before, const char *after);

/* The library that belongs to this command; null, after a message, if it cannot be preloaded. */
const char *setup_library(void);

#endif
