/* Lines that are the values of the options, in their order: sizes, limits, inherited sources and
 * the rest. All of it also stands for any text of a user's. */
#include "core/config/limit.h"
#include "core/config/settings.h"
#include "fuzz/rig.h"

static void try_size(const char *text)
{
    struct size size;
    if (size_parse(span_of(text), &size) || size.bytes == SIZE_NONE)
        return;
    REQUIRE(size.bytes >= MIB && size.bytes <= INT64_MAX);
    struct size same;
    REQUIRE(!size_parse(span_of(alloc_text(" %s\r", text)), &same) && same.bytes == size.bytes);
    if (size.bytes < 1000 * (GIB << 10)) {
        REQUIRE(!size_parse(span_of(SIZE_TEXT(size.bytes)), &same));
        REQUIRE(same.bytes > size.bytes / 10 * 9 && same.bytes < size.bytes / 10 * 11);
    }
}

/* A child must be bound exactly as its parent was. */
static void try_inheriting(const struct limit_sources *sources)
{
    struct limit_sources child;
    REQUIRE(limit_sources_parse(&child, must(limit_sources_format(sources))) &&
            child.count == sources->count);
    struct limit_gpu gpu = {.total = 16 * GIB, .position = 1};
    for (int i = 0; i < sources->count; i++) {
        const struct limit_source *before = &sources->items[i];
        const struct limit_source *after = &child.items[i];
        REQUIRE(before->observe == after->observe);
        for (int scope = 0; scope < SOURCE_LIMITS; scope++) {
            REQUIRE(!before->limits[scope] == !after->limits[scope]);
            REQUIRE(!before->limits[scope] ||
                    limit_on_gpu(before->limits[scope], before->visible, &gpu) ==
                        limit_on_gpu(after->limits[scope], after->visible, &gpu));
        }
    }
}

void fuzz(char *input, size_t size)
{
    (void)size;
    rig_require_plain(span_of(alloc_escaped(input, ESCAPE_CONTROLS)));
    struct settings *settings = alloc_zeroed(sizeof *settings);
    for (int id = 0; id < OPTION_COUNT && input; id++) {
        const char *line = strsep(&input, "\n");
        /* A block of its own, so that reading past its end is seen. */
        settings->values[id] = *line ? must(strdup(line)) : NULL;
        try_size(line);
    }
    if (settings_parse(settings))
        try_inheriting(&settings->sources);
    else
        REQUIRE(*settings->error);
}
