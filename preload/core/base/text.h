/* Users' text: trimming what they type, and showing it without letting it drive a terminal.
 * Nothing here depends on the job's locale. */
#ifndef VRAMCAP_TEXT_H
#define VRAMCAP_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#include "core/base/util.h"

struct span {
    const char *start;
    size_t length;
};

struct span span_of(const char *text);

/* Drops surrounding white space, no-break spaces and byte order marks. */
struct span span_trim(struct span span);

/* Takes from `rest` up to the first of `separators`; rest->start is null after the last field. */
struct span span_next(struct span *rest, const char *separators);

/* Ignores letter case; `word` is in lower case. */
bool span_is(struct span span, const char *word);

/* The result is from malloc, or null if memory ran out. */
char *text_printf(const char *format, ...) PRINTF_LIKE(1);

bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

/* The part of a path after its last slash. */
const char *text_file_name(const char *path);

enum escape {
    ESCAPE_INVALID,  /* only bytes that are not UTF-8 */
    ESCAPE_CONTROLS, /* also control and direction-changing characters */
};

/* Copies `text`, writing offending bytes as \xNN. Four times its length plus one always fits. */
size_t text_escape(char *out, size_t room, const char *text, enum escape mode);

/* Appends `text` as one shell word. Needs four times its length plus three; returns the end. */
char *text_quote(char *out, const char *text);

/* Whether a source file belongs to an installed package or the system, and not to the user. */
bool text_is_library_path(const char *path);

#endif
