/* A preload that hides each file of /proc whose name ends in a word of $HIDDEN. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_hidden(const char *path)
{
    char word[64];
    const char *hidden = getenv("HIDDEN");
    if (!hidden || strncmp(path, "/proc/", 6) != 0)
        return false;
    snprintf(word, sizeof word, "%s,", strrchr(path, '/') + 1);
    errno = ENOENT;
    return strstr(hidden, word) != NULL;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return is_hidden(path) ? -1 : (int)syscall(SYS_openat, -100, path, flags, mode);
}

FILE *fopen(const char *path, const char *mode)
{
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    return is_hidden(path) ? NULL : real(path, mode);
}
