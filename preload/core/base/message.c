#include "core/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/io_guard.h"
#include "core/base/text.h"

enum {
    BURST = 3
};

void message(const char *format, ...)
{
    struct io_guard guard;
    io_guard_begin(&guard);
    char raw[1024] = "vramcap: ";
    char line[1280];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw + strlen(raw), sizeof raw - strlen(raw), format, arguments);
    va_end(arguments);
    size_t length = text_escape(line, sizeof line, raw, ESCAPE_CONTROLS);
    line[length++] = '\n';

    /* A close-on-exec descriptor 2 is a file that the job opened after closing standard error. */
    if (fcntl(STDERR_FILENO, F_GETFD) == 0)
        while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR)
            continue;
    io_guard_end(&guard);
}

bool message_is_due(struct message_rate *rate)
{
    uint64_t now = clock_now();
    if (rate->count++ >= BURST && sub_u64(now, rate->last) < 60 * SECOND)
        return false;
    rate->last = now;
    return true;
}
