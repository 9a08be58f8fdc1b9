#include "stacks/unwind_rule.h"

#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "core/base/util.h"

/* DWARF's numbers for the registers, and how many of them libgcc gives rules for. */
#ifdef __x86_64__
enum {
    FP = 6,
    SP = 7,
    RETURN = 16,
    REGISTERS = 18
};
#else
enum {
    FP = 29,
    SP = 31,
    RETURN = 30,
    REGISTERS = 98
};
#endif

enum {
    CACHE_SIZE = 8192,
    SAVED_AT_OFFSET = 1,
    /* Version 1, with 32-bit fields and a sorted table: what every linker writes. */
    USUAL_INDEX = 0x3b031b01,
};

struct frame_state {
    void *unused[2];
    long cfa_offset;
    long arguments_size;
    long offsets[REGISTERS];
    unsigned short cfa_register;
    unsigned short return_column;
    char saved[REGISTERS];
    char spare[1024]; /* a libgcc with more registers then fails the test of `return_column` */
};

/* The section .eh_frame_hdr. A row's fields count from the start of this struct. */
struct index {
    uint32_t form;
    int32_t frames;
    uint32_t count;
    struct {
        int32_t function;
        int32_t entry;
    } rows[];
};

struct bases {
    void *text;
    void *data;
    const void *function;
};

struct frame_state *__frame_state_for(void *address, struct frame_state *state);
const void *_Unwind_Find_FDE(void *address, struct bases *bases);

static THREAD_LOCAL struct {
    const char *entry;
    const char *function;
} found;

/* This stands in for libgcc's own search, which would tie the library to the builder's glibc. */
__attribute__((used)) const void *_Unwind_Find_FDE(void *address, struct bases *bases)
{
    (void)address;
    *bases = (struct bases){.function = found.function};
    return found.entry;
}

static bool find_entry(const struct index *index, uintptr_t address)
{
    uint32_t low = 0;
    for (uint32_t high = index->form == USUAL_INDEX ? index->count : 0; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if ((uintptr_t)((const char *)index + index->rows[middle].function) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;
    found.entry = (const char *)index + index->rows[low - 1].entry;
    found.function = (const char *)index + index->rows[low - 1].function;
    /* An entry starts with its size, its parent, and then its function's start and length. */
    const int32_t *fields = (const void *)found.entry;
    return (const char *)&fields[2] + fields[2] == found.function &&
           address - (uintptr_t)found.function < (uint32_t)fields[3];
}

static uint16_t words_down(const struct frame_state *state, int column)
{
    long words = -state->offsets[column] / (long)sizeof(void *);
    return state->saved[column] == SAVED_AT_OFFSET && words > 0 && words <= UINT16_MAX
               ? (uint16_t)words
               : 0;
}

struct question {
    uintptr_t address;
    struct unwind_rule rule;
};

/* The loader unloads nothing while this runs. */
static int decode(struct dl_phdr_info *file, size_t size, void *data)
{
    (void)size;
    struct question *question = data;
    const struct index *index = NULL;
    bool is_here = false;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        uintptr_t start = file->dlpi_addr + part->p_vaddr;
        is_here |= part->p_type == PT_LOAD && question->address - start < part->p_memsz;
        index = part->p_type == PT_GNU_EH_FRAME ? (const void *)start : index;
    }
    struct frame_state state;
    if (is_here && index && find_entry(index, question->address) &&
        __frame_state_for((void *)question->address, &state) && state.return_column == RETURN &&
        (state.cfa_register == SP || state.cfa_register == FP) &&
        (unsigned long)state.cfa_offset < GIB && words_down(&state, RETURN))
        question->rule =
            (struct unwind_rule){state.cfa_register == SP ? UNWIND_FROM_SP : UNWIND_FROM_FP,
                                 (uint32_t)state.cfa_offset & (GIB - 1), words_down(&state, RETURN),
                                 words_down(&state, FP)};
    return is_here;
}

/* The cache needs no lock: a slot whose halves were written by two threads fails its check. */
struct unwind_rule unwind_rule_at(uintptr_t return_address, uint64_t generation)
{
    static struct slot {
        atomic_uint_least64_t rule;
        atomic_uint_least64_t check;
    } cache[CACHE_SIZE];
    uint64_t key = hash_word(generation, return_address);
    struct slot *slot = &cache[key % CACHE_SIZE];
    struct question question = {.address = return_address - 1};
    uint64_t bits = atomic_load_explicit(&slot->rule, memory_order_relaxed);
    if (atomic_load_explicit(&slot->check, memory_order_relaxed) == (key ^ bits)) {
        memcpy(&question.rule, &bits, sizeof bits);
        return question.rule;
    }
    dl_iterate_phdr(decode, &question);
    memcpy(&bits, &question.rule, sizeof bits);
    slot->rule = bits;
    slot->check = key ^ bits;
    return question.rule;
}
