/* Included in every file of a sanitized build. A child with a fresh environment has the library
 * but not the options, and nothing loads the runtime first there. */
#ifndef __ASSEMBLER__
#define SANITIZER_DEFAULTS(name, text)                                                             \
    __attribute__((weak, visibility("default"))) const char *name(void);                           \
    __attribute__((no_sanitize("address", "thread"))) const char *name(void)                       \
    {                                                                                              \
        return text;                                                                               \
    }

SANITIZER_DEFAULTS(__asan_default_options, "verify_asan_link_order=0:detect_leaks=0")
SANITIZER_DEFAULTS(__tsan_default_options, "atexit_sleep_ms=0")
#endif
