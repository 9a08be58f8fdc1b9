#include "analysis/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <libiberty/demangle.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum {
    UNUSABLE_NAMED = 4
};

struct symbol {
    uint64_t start;
    uint64_t size;
    const char *name;
};

struct resolved {
    struct entry entry; /* the key is the address */
    struct frames frames;
};

struct binary {
    struct entry entry;
    char *path;
    struct log_module identity;
    bool was_opened;
    Dwfl_Module *module; /* null if the file is missing or changed */
    LIST(struct symbol) symbols;
    struct table resolved;
};

static struct table binaries;

struct binary *symbols_binary(const char *path, const struct log_module *identity)
{
    struct log_module same = *identity;
    same.id = 0;
    bool is_new;
    struct binary *binary = alloc_entry(
        &binaries, hash_bytes(hash_text(0, path), &same, sizeof same), sizeof *binary, &is_new);
    if (is_new) {
        binary->path = must(strdup(path));
        binary->identity = same;
    }
    return binary;
}

uint64_t symbols_binary_hash(const struct binary *binary)
{
    return binary->entry.key;
}

static bool is_the_same_file(const struct binary *binary, Dwfl_Module *module,
                             const struct stat *status)
{
    const struct log_module *wanted = &binary->identity;
    if (!wanted->build_id_size)
        return (uint64_t)status->st_size == wanted->file_size &&
               (uint64_t)status->st_mtime == wanted->file_time;
    const unsigned char *id;
    GElf_Addr where;
    return wanted->build_id_size <= sizeof wanted->build_id &&
           dwfl_module_build_id(module, &id, &where) == wanted->build_id_size &&
           memcmp(id, wanted->build_id, wanted->build_id_size) == 0;
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct symbol *)a)->start, ((const struct symbol *)b)->start);
}

/* libdw's own search is linear, and a framework has a few hundred thousand symbols. */
static void index_symbols(struct binary *binary)
{
    int count = dwfl_module_getsymtab(binary->module);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name =
            dwfl_module_getsym_info(binary->module, i, &symbol, &start, NULL, NULL, NULL);
        if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size)
            LIST_ADD(binary->symbols, (struct symbol){start, symbol.st_size, name});
    }
    LIST_SORT(binary->symbols, by_start);
}

static void open_binary(struct binary *binary)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo};
    binary->was_opened = true;
    unsetenv("DEBUGINFOD_URLS"); /* a report never goes to the network */
    struct stat status;
    if (stat(binary->path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    Dwfl *session = must(dwfl_begin(&callbacks));
    Dwfl_Module *module = dwfl_report_elf(session, binary->path, binary->path, -1, 0, true);
    dwfl_report_end(session, NULL, NULL);
    if (!module || !is_the_same_file(binary, module, &status)) {
        dwfl_end(session);
        return;
    }
    binary->module = module;
    index_symbols(binary);
}

static const char *demangled(const char *name)
{
    const char *plain = name ? cplus_demangle(name, DMGL_PARAMS | DMGL_ANSI | DMGL_AUTO) : NULL;
    return plain ? plain : name;
}

/* In a stripped library the nearest symbol is often another function's, so it must cover. */
static const char *symbol_at(const struct binary *binary, uint64_t address)
{
    size_t low = 0;
    for (size_t high = binary->symbols.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (binary->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct symbol *symbol = low ? &binary->symbols.items[low - 1] : NULL;
    return symbol && address - symbol->start < symbol->size ? demangled(symbol->name) : NULL;
}

/* Some of these ship with debug information, which would pass them off as the user's own. */
static bool is_installed(const char *module)
{
    static const char *const names[] = {"libc.so",   "libc-",         "libc10",     "libcublas",
                                        "libcuda",   "libcudnn",      "libffi",     "libgcc",
                                        "libgomp",   "libnccl",       "libpthread", "libpython",
                                        "libstdc++", "libtensorflow", "libtorch"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_starts(text_file_name(module), names[i]))
            return true;
    return text_is_library_path(module) || text_starts(module, "/lib");
}

static void add_frame(struct frames *frames, struct frame frame, Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    const char *folder =
        unit ? dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)) : NULL;
    if (frame.file && *frame.file != '/' && folder)
        frame.file = alloc_text("%s/%s", folder, frame.file);
    frame.is_user = frame.file && !text_is_library_path(frame.file) && !is_installed(frame.module);
    LIST_ADD(frames->list, frame);
}

/* Adds the inlined function's frame, and moves `frame` out to where it was called. */
static void leave_inlined(struct frames *frames, struct frame *frame, Dwarf_Die *unit,
                          Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(inlined, DW_AT_linkage_name, &attribute));
    frame->function = name ? demangled(name) : dwarf_diename(inlined);
    add_frame(frames, *frame, unit);
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    Dwarf_Files *files;
    size_t file_count;
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    frame->line = (uint32_t)line;
    frame->file = dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
                          dwarf_getsrcfiles(unit, &files, &file_count) == 0
                      ? dwarf_filesrc(files, file, NULL, NULL)
                      : NULL;
}

static void resolve(struct binary *binary, uint64_t address, struct frames *frames)
{
    struct frame frame = {
        .module = binary->path, .address = address, .is_in_program = binary->identity.is_program};
    if (!binary->module) {
        LIST_ADD(frames->list, frame);
        return;
    }
    uint64_t call = address - 1;
    Dwfl_Line *line = dwfl_module_getsrc(binary->module, call);
    int number = 0;
    frame.file = line ? dwfl_lineinfo(line, NULL, &number, NULL, NULL, NULL) : NULL;
    frame.line = (uint32_t)number;

    Dwarf_Addr bias;
    Dwarf_Die *unit = dwfl_module_addrdie(binary->module, call, &bias);
    Dwarf_Die *innermost = NULL;
    Dwarf_Die *scopes = NULL;
    int count = unit && dwarf_getscopes(unit, call - bias, &innermost) > 0
                    ? dwarf_getscopes_die(innermost, &scopes)
                    : 0;
    for (int i = 0; i < count; i++)
        if (dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine)
            leave_inlined(frames, &frame, unit, &scopes[i]);
    free(innermost);
    free(scopes);
    frame.function = symbol_at(binary, call);
    add_frame(frames, frame, unit);
}

void symbols_resolve(struct binary *binary, uint64_t address, struct frames *frames)
{
    if (!binary->was_opened)
        open_binary(binary);
    bool is_new;
    struct resolved *resolved = alloc_entry(&binary->resolved, address, sizeof *resolved, &is_new);
    if (is_new)
        resolve(binary, address, &resolved->frames);
    LIST_EACH(frame, resolved->frames.list)
        LIST_ADD(frames->list, *frame);
}

char *symbols_unusable(void)
{
    char *names = NULL;
    int count = 0;
    TABLE_EACH(struct binary, binary, &binaries) {
        if (!binary->was_opened || binary->module || count++ > UNUSABLE_NAMED)
            continue;
        const char *name = count > UNUSABLE_NAMED ? "others" : text_file_name(binary->path);
        char *longer = alloc_text("%s%s%s", names ? names : "", names ? ", " : "", name);
        free(names);
        names = longer;
    }
    return names;
}
