/* Symbol lookup by dlsym and cuGetProcAddress. The real one answers; if its answer is the address
 * of a hooked function, the hook is given instead. Every other answer is untouched. */
#ifndef VRAMCAP_LOOKUP_H
#define VRAMCAP_LOOKUP_H

#include "driver/real_dlsym.h"

/* For dlsym.S: the hook that `caller` should get, or null to let the real dlsym answer. */
void *lookup_swap(void *handle, const char *name, const void *caller);

/* For dlsym.S: what answers when there is no hook. It is the real dlsym, unless that would find
 * one of our hidden exports. */
dlsym_function *lookup_dlsym_for(void *handle, const char *name, const void *caller);

/* The next posix_spawn or posix_spawnp, in the version that programs link to. */
void *lookup_next_spawn(const char *name);

#endif
