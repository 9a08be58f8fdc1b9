/* Symbol lookup by dlsym and cuGetProcAddress. The real one answers; if its answer is the address
 * of a hooked function, the hook is given instead. Every other answer is untouched. */
#ifndef VRAMCAP_LOOKUP_H
#define VRAMCAP_LOOKUP_H

typedef void *dlsym_function(void *handle, const char *name);

dlsym_function *lookup_real_dlsym(void);

/* For dlsym.S: the hook that `caller` should get, or null to let the real dlsym answer. */
void *lookup_swap(void *handle, const char *name, const void *caller);

#endif
