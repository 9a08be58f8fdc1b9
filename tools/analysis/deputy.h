/* A log names programs and source files, and whoever wrote it chose them. They are read by a child
 * process, the deputy, so that a file that hangs or crashes its parser costs only names and lines.
 * Under root the deputy has only the rights of the logs' owner. */
#ifndef VRAMCAP_DEPUTY_H
#define VRAMCAP_DEPUTY_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum {
    DEPUTY_TEXT_MAX = 4096,
    DEPUTY_ANSWER_MAX = 65536,
};

/* Texts, each ending in a zero. */
struct deputy_answer {
    size_t size;
    size_t taken;
    char texts[DEPUTY_ANSWER_MAX + 1];
};

typedef void deputy_work(const char *path, const void *details, struct deputy_answer *answer);

/* Call it for each log's owner. Where there are several besides root, it acts for none of them. */
void deputy_act_for(uid_t owner);

/* Has the deputy call `work`, if `path` is a regular file. The answer is valid until the next
 * call, and is empty if none came. `details` is up to 128 bytes. */
struct deputy_answer *deputy_ask(deputy_work *work, const char *path, const void *details,
                                 size_t size);

/* Adds up to DEPUTY_TEXT_MAX bytes of `text`, if there is room. Null counts as empty. */
void deputy_put(struct deputy_answer *answer, const char *text);

/* A copy of the next text; null if it is empty, or there is none. */
char *deputy_take(struct deputy_answer *answer);

#endif
