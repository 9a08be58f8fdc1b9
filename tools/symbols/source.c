#include "symbols/source.h"

#include <stdio.h>
#include <sys/stat.h>

#include "read/sandbox.h"
#include "util/alloc.h"

#define SOURCE_FILE_MAX (16 * MIB)

struct wanted {
    uint64_t time;
    uint64_t number;
};

/* A report is passed on, so a log must not be able to have it quote a key or a password. */
static bool is_source(const char *path, FILE *file)
{
    static const char *const endings[] = {
        "py",  "pyw", "pyx", "pxd", "pxi", "c",   "h",  "cc",  "cpp", "cxx", "c++",
        "hh",  "hpp", "hxx", "inl", "ipp", "tcc", "cu", "cuh", "cuf", "f",   "f90",
        "f95", "f03", "f08", "rs",  "go",  "jl",  "d",  "zig", "nim", "m",   "mm"};
    char *real = realpath(path, NULL);
    const char *dot = real ? strrchr(text_file_name(real), '.') : NULL;
    bool is_known = false;
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        is_known |= span_is(span_of(dot + 1), endings[i]);
    free(real);
    char start[3] = "";
    is_known |= fgets(start, sizeof start, file) && strcmp(start, "#!") == 0;
    rewind(file);
    return is_known;
}

static void put_line(FILE *file, uint64_t wanted, struct sandbox_answer *answer)
{
    char *line = NULL;
    size_t room = 0;
    uint64_t number = 0;
    while (number < wanted && getline(&line, &room, file) >= 0)
        number++;
    if (line && number == wanted) {
        struct span text = span_trim(span_of(line));
        line[text.start - line + (ptrdiff_t)text.length] = '\0';
        sandbox_put(answer, text.start);
    }
    free(line);
}

static bool is_after(struct timespec stamp, uint64_t time)
{
    return (uint64_t)stamp.tv_sec * SECOND + (uint64_t)stamp.tv_nsec > time;
}

static void read_line(const char *path, const void *details, struct sandbox_answer *answer)
{
    const struct wanted *wanted = details;
    struct stat status;
    /* The kernel's own files claim to be empty, and reading one can have effects. An older file
     * that was moved here keeps its mtime, but not its ctime. */
    if (stat(path, &status) != 0 || !status.st_size || (uint64_t)status.st_size > SOURCE_FILE_MAX ||
        is_after(status.st_mtim, wanted->time) || is_after(status.st_ctim, wanted->time))
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (is_source(path, file))
        put_line(file, wanted->number, answer);
    fclose(file);
}

const char *source_line(const char *path, uint32_t number, uint64_t time)
{
    struct wanted wanted = {time, number};
    return sandbox_take(sandbox_ask(read_line, path, &wanted, sizeof wanted));
}
