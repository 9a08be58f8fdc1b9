/* glibc's own dlsym. The library exports a dlsym that stands in front of it, so its own look-ups
 * must come through here. */
#ifndef VRAMCAP_REAL_DLSYM_H
#define VRAMCAP_REAL_DLSYM_H

/* A sanitizer's runtime calls dlsym before it can run instrumented or intercepted code. */
#define BEFORE_RUNTIMES __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *dlsym_function(void *handle, const char *name);

dlsym_function *lookup_real_dlsym(void);

#endif
