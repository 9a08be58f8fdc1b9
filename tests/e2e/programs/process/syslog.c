/* A preload that sends what is meant for syslog to the file $SYSLOG. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void syslog(int priority, const char *format, ...)
{
    (void)priority;
    FILE *file = fopen(getenv("SYSLOG"), "a");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}
