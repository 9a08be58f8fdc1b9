/* The last walk of a process's Python heap: which variables held its tensors when memory
 * ran out. */
#ifndef VRAMCAP_WALK_H
#define VRAMCAP_WALK_H

#include "read/reader.h"
#include "replay/inventory.h"

struct holder {
    const char *name;    /* as the user would write it */
    const char *type;    /* of the container, or of the object in the cycle; may be empty */
    const char *largest; /* the type and shape of its largest tensor */
    struct frame line;   /* the one that fills it; its file is null if that is not known */
    uint64_t bytes;
    uint32_t tensors;
    enum log_tensor_role
        role; /* as the walk found it or, after the replay, of most of its blocks */
    uint64_t bytes_by_role[LOG_TENSOR_ROLES];
    unsigned flags;
};

struct walk {
    uint64_t time; /* of the failure; 0 if there was no walk */
    const char *why_unexplained;
    const char *module;   /* the path of the one that was running; may be empty */
    uint64_t in_use;      /* bytes of tensors */
    uint64_t unexplained; /* bytes of tensors with no holder */
    uint64_t gradients_to_come;
    uint64_t optimizer_to_come;
    LIST(struct holder *) holders; /* largest first */
    struct table by_address;
};

/* Takes a walk or a holder record. False if it is damaged. */
bool walk_apply(struct walk *walk, const struct record *record, uint64_t clock_offset);

/* For a block that was alive at or after the walk. Null if it has none. */
struct holder *walk_holder_of(const struct walk *walk, const struct held_block *block);

#endif
