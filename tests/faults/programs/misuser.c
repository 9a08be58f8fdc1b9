/* misuser freed|misaligned|raced
 *
 * Has libvramcap.so itself make a bad store, to show that the sanitizers see into it. */
#include <pthread.h>
#include <unistd.h>

#include "e2e/programs/job.h"
#include "vramcap/vramcap.h"

/* This file is not instrumented, so ThreadSanitizer sees no order in this flag. */
static volatile bool is_written;
static volatile size_t size = 2 * sizeof(uint64_t);

static void *scribble(void *block)
{
    memset(block, 0, size);
    is_written = true;
    pause();
    return NULL;
}

int main(int count, char **arguments)
{
    SAME(count, 2);
    start(0);
    uintptr_t block = (uintptr_t)malloc(size);
    if (strcmp(arguments[1], "freed") == 0) {
        free((void *)block);
    } else if (strcmp(arguments[1], "misaligned") == 0) {
        block++;
    } else {
        OK(pthread_create(&(pthread_t){0}, NULL, scribble, (void *)block));
        while (!is_written)
            usleep(100);
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the misuse is the point
    return vramcap_usage(0, (uint64_t *)block, NULL, NULL);
}
