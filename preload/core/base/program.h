/* Whether the loader of a program will load this library. It uses no malloc and no lock. */
#ifndef VRAMCAP_PROGRAM_H
#define VRAMCAP_PROGRAM_H

#include <stdbool.h>

enum program_kind {
    PROGRAM_USUAL,   /* or it cannot be read */
    PROGRAM_CLOSED,  /* static or setuid: it ignores the preload */
    PROGRAM_FOREIGN, /* 32-bit, or for musl: its loader would fail on the preload */
};

/* With `searches`, a name with no slash is looked up in PATH. A script has its
 * interpreter's kind. */
enum program_kind program_kind(const char *name, bool searches);

#endif
