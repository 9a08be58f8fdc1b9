/* A library whose constructor, which holds the loader's lock, waits for a thread that is the first
 * in its process to start a program. */
#include <pthread.h>
#include <stdlib.h>

static void *start_one(void *status)
{
    *(int *)status = system("exit 7");
    return NULL;
}

int status;

__attribute__((constructor)) static void wait_at_load(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, start_one, &status);
    pthread_join(thread, NULL);
}
