#include "views/json.h"

#include "analysis/alloc.h"
#include "base/text.h"

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    char *valid = alloc_escaped(text, ESCAPE_INVALID);
    json_t *value = json_string(valid);
    free(valid);
    return value;
}

json_t *json_size(uint64_t bytes)
{
    return bytes == UINT64_MAX ? json_null() : json_integer((json_int_t)min_u64(bytes, INT64_MAX));
}

json_t *json_ending(enum ending ending)
{
    static const char *const names[] = {"unrecorded", "running", "exited", "exec", "signalled"};
    return json_string(names[ending]);
}

void json_print(json_t *document)
{
    json_dumpf(must(document), stdout,
               JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(document);
}
