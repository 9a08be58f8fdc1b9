/* starts PROGRAM LIBRARY...: starts PROGRAM many times with each LIBRARY preloaded in turn, and
 * prints the median nanoseconds of the first, and then the median of what each other one adds. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/util.h"

enum {
    STARTS = 2001,
    LIBRARIES_MAX = 4,
};

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

int main(int count, char **arguments)
{
    static int64_t taken[LIBRARIES_MAX][STARTS];
    int libraries = count - 2;
    if (libraries > LIBRARIES_MAX)
        return 1;
    for (int i = 0; i < STARTS; i++) {
        for (int library = 0; library < libraries; library++) {
            setenv("LD_PRELOAD", arguments[2 + library], 1);
            uint64_t start = clock_now();
            pid_t child;
            int status;
            if (posix_spawn(&child, arguments[1], NULL, NULL, (char *[]){arguments[1], NULL},
                            environ) ||
                waitpid(child, &status, 0) < 0 || status)
                return 1;
            taken[library][i] = (int64_t)(clock_now() - start) - (library ? taken[0][i] : 0);
        }
    }
    for (int library = 0; library < libraries; library++) {
        qsort(taken[library], STARTS, sizeof(int64_t), ascending);
        printf("%ld\n", taken[library][STARTS / 2]);
    }
    return 0;
}
