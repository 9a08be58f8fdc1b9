/* Every message goes through here: one line on standard error, starting with "vramcap:", with
 * control characters escaped. It uses no stdio stream and leaves errno alone. */
#ifndef VRAMCAP_MESSAGE_H
#define VRAMCAP_MESSAGE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "core/base/util.h"

void message(const char *format, ...) PRINTF_LIKE(1);

/* A zeroed rate lets three messages through, and then one a minute. */
struct message_rate {
    atomic_uint_least64_t count;
    atomic_uint_least64_t last;
};

bool message_is_due(struct message_rate *rate);

#endif
