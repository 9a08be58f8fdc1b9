/* Spoils all that it started with, and then starts its argument as a signal handler would: with no
 * environment, and unable to call malloc. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static volatile bool is_in_handler;

void *malloc(size_t size)
{
    if (is_in_handler)
        abort();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    if (is_in_handler)
        abort();
    return __libc_calloc(count, size);
}

int main(int count, char **arguments)
{
    for (char **entry = environ; *entry; entry++)
        memset(*entry, 'x', strlen(*entry));
    is_in_handler = count > 1 && chdir("/") == 0;
    return execve(arguments[1], arguments + 1, (char *[]){NULL});
}
