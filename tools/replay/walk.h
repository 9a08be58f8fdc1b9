/* Keeps the result of the last *walk* of a process's Python heap. The library makes a walk when a
 * framework runs out of memory, and logs three kinds of thing.
 *
 * A *holder* is a variable that keeps tensors alive, such as `history[*]`. A *trait* is a set of
 * blocks that have something in common which advice depends on, such as being frozen weights. The
 * *facts* describe the running step, such as its batch size. Holders and traits list their blocks
 * by address, which is how they are matched with the replay's blocks. */
#ifndef VRAMCAP_WALK_H
#define VRAMCAP_WALK_H

#include "read/reader.h"
#include "replay/inventory.h"

struct holder {
    const char *name;     /* as the user would write it */
    const char *type;     /* of the container, or of the object in the cycle; may be empty */
    const char *largest;  /* the type and shape of its largest tensor */
    const char *keeper;   /* the Python modules of the class that keeps it; may be empty */
    const char *function; /* of the library whose variable it is; may be empty */
    struct frame line;    /* the one that fills it; its file is null if that is not known */
    uint64_t bytes;
    uint32_t tensors;
    /* As the walk found it. After the replay, it is the role of most of its bytes. */
    enum log_tensor_role role;
    uint64_t bytes_by_role[LOG_TENSOR_ROLES];
    unsigned flags; /* LOG_HOLDER_GRAPH and the like */
};

/* Whether there is a holder, and it has one of the LOG_HOLDER_ flags. */
static inline bool holder_is(const struct holder *holder, unsigned flags)
{
    return holder && holder->flags & flags;
}

/* A set of blocks that have something in common; see enum log_trait. */
struct trait {
    const char *name;  /* of the variable or the model that has them; may be empty */
    const char *title; /* its class; may be empty */
    struct frame line; /* that makes it; its file is null if that is not known */
    uint64_t bytes;    /* 0 if the walk found none */
    uint32_t count;
    struct table addresses;
};

struct walk {
    uint64_t time; /* of the failure; 0 if there was no walk */
    const char *why_unexplained;
    const char *module;   /* the model's module that was running; may be empty */
    uint64_t in_use;      /* bytes of tensors */
    uint64_t unexplained; /* bytes of tensors with no holder */
    uint64_t gradients_to_come;
    uint64_t optimizer_to_come;
    LIST(struct holder *) holders; /* largest first */
    struct table by_address;

    struct log_facts facts; /* all 0 where the walk found none */
    const char *input;    /* the type and shape of the running model's; null or empty if unknown */
    struct trait *traits; /* null in the many processes with no walk; read it through walk_trait */
    LIST(struct trait) settings;
};

/* Takes a record of a walk, a holder, a trait or the facts. Returns false if it is damaged. For a
 * file that had changed on disk, the walk lists the lines that lie in loops, and those are added to
 * `sources`. */
bool walk_apply(struct walk *walk, const struct record *record, uint64_t clock_offset,
                struct table *sources);

/* Its `bytes` is 0 if the walk found no such blocks, or there was no walk. */
const struct trait *walk_trait(const struct walk *walk, enum log_trait trait);

/* Whether a block that was alive at the walk has the trait. */
bool walk_has_trait(const struct walk *walk, enum log_trait trait, const struct held_block *block);

/* The user's line that makes a named setting, such as "optimizer", or null if the walk found
 * none. */
const struct frame *walk_setting(const struct walk *walk, const char *name);

/* The block's holder, or null. An address may be reused, so the block must not have been freed
 * before the walk. */
struct holder *walk_holder_of(const struct walk *walk, const struct held_block *block);

#endif
