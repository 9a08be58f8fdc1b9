#include "core/base/program.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/io_guard.h"
#include "core/base/text.h"

/* Linkers put the program headers and the loader's name within this much of the start. */
union start {
    Elf64_Ehdr elf;
    char bytes[1024];
};

static enum program_kind kind_of_elf(const union start *start)
{
    if (start->elf.e_ident[EI_CLASS] != ELFCLASS64)
        return PROGRAM_FOREIGN;
    for (uint64_t i = 0; i < start->elf.e_phnum; i++) {
        Elf64_Phdr part;
        uint64_t offset = add_u64(start->elf.e_phoff, i * sizeof part);
        if (offset > sizeof *start - sizeof part)
            return PROGRAM_USUAL;
        memcpy(&part, start->bytes + offset, sizeof part);
        if (part.p_type == PT_INTERP)
            return part.p_offset < sizeof *start &&
                           strstr(start->bytes + part.p_offset, "/ld-musl-")
                       ? PROGRAM_FOREIGN
                       : PROGRAM_USUAL;
    }
    return PROGRAM_CLOSED;
}

static enum program_kind kind_at(const char *path, bool may_be_script)
{
    union start start = {.bytes = ""};
    struct stat status;
    int file =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return PROGRAM_USUAL;
    (void)!read(file, start.bytes, sizeof start - 1);
    close(file);
    if (may_be_script && text_starts(start.bytes, "#!")) {
        char *interpreter = start.bytes + 2 + strspn(start.bytes + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        return kind_at(interpreter, false);
    }
    enum program_kind kind = text_starts(start.bytes, ELFMAG) ? kind_of_elf(&start) : PROGRAM_USUAL;
    bool changes_user = status.st_mode & S_ISUID && status.st_uid != getuid();
    return kind == PROGRAM_USUAL && changes_user ? PROGRAM_CLOSED : kind;
}

static enum program_kind kind_in_path(const char *name)
{
    const char *folders = getenv("PATH");
    for (struct span rest = span_of(folders ? folders : "/bin:/usr/bin"); rest.start;) {
        struct span folder = span_next(&rest, ":");
        char path[PATH_MAX / 4];
        if (folder.length + strlen(name) + 2 > sizeof path)
            break;
        stpcpy(stpcpy(mempcpy(path, folder.start, folder.length), folder.length ? "/" : ""), name);
        if (access(path, X_OK) == 0)
            return kind_at(path, true);
    }
    return PROGRAM_USUAL;
}

enum program_kind program_kind(const char *name, bool searches)
{
    struct io_guard guard;
    io_guard_begin(&guard);
    enum program_kind kind = !name                            ? PROGRAM_USUAL
                             : searches && !strchr(name, '/') ? kind_in_path(name)
                                                              : kind_at(name, true);
    io_guard_end(&guard);
    return kind;
}
