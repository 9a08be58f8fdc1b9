#include "core/base/source_text.h"

static bool opens_loop(const char *code)
{
    return text_starts(code, "for ") || text_starts(code, "while ") ||
           text_starts(code, "async for ");
}

/* Goes up through the statements that enclose `line`. */
static bool is_in_loop(const char *text, const char *line)
{
    for (size_t indent = SIZE_MAX; indent;) {
        size_t own = strspn(line, " \t");
        const char *code = line + own;
        if (own < indent && !strchr("#)]}\r\n", *code)) {
            indent = own;
            if (opens_loop(code))
                return true;
            if (text_starts(code, "def ") || text_starts(code, "async def "))
                return false;
        }
        if (line == text)
            return false;
        for (line--; line > text && line[-1] != '\n';)
            line--;
    }
    return false;
}

struct source_excerpt source_text_line(const char *text, uint32_t number)
{
    text += text_starts(text, "\xef\xbb\xbf") ? 3 : 0;
    struct span rest = span_of(text);
    struct span line = {0};
    for (; number && rest.start; number--)
        line = span_next(&rest, "\n");
    if (number || !line.start)
        return (struct source_excerpt){0};
    bool is_comprehension = memmem(line.start, line.length, " for ", 5) != NULL;
    return (struct source_excerpt){span_trim(line),
                                   is_comprehension || is_in_loop(text, line.start)};
}
