#include "replay/walk.h"

#define BYTES_BELIEVED ((uint64_t)1 << 50)

struct held_address {
    struct entry entry;
    struct holder *holder;
};

/* Copies the text at `offset`, and moves that on. Null if there is none. */
static const char *take_text(const struct record *record, size_t *offset)
{
    const char *text = record_text(record, *offset);
    *offset += text ? strlen(text) + 1 : 0;
    return text ? must(strndup(text, LOG_TEXT_MAX)) : NULL;
}

static bool apply_holder(struct walk *walk, const struct record *record)
{
    const struct log_holder *body = (const void *)record->body;
    size_t offset = sizeof *body + body->addresses * sizeof(uint64_t);
    if (!walk->time || !record_body(record, offset) || body->bytes > BYTES_BELIEVED)
        return false;
    struct holder *holder = alloc_zeroed(sizeof *holder);
    *holder =
        (struct holder){.bytes = body->bytes,
                        .tensors = body->tensors,
                        .flags = body->flags,
                        .role = body->role < LOG_TENSOR_ROLES ? body->role : LOG_TENSOR_OTHER};
    holder->name = take_text(record, &offset);
    holder->type = take_text(record, &offset);
    holder->largest = take_text(record, &offset);
    const char *file = take_text(record, &offset);
    holder->line = (struct frame){
        .is_python = true, .is_user = true, .file = body->line ? file : NULL, .line = body->line};
    if (!file) {
        free(holder);
        return false;
    }
    LIST_ADD(walk->holders, holder);
    walk->unexplained = sub_u64(walk->unexplained, holder->bytes);
    const uint64_t *addresses = (const void *)(body + 1);
    for (uint32_t i = 0; i < body->addresses; i++) {
        struct held_address *held =
            must(table_obtain(&walk->by_address, addresses[i], sizeof *held));
        held->holder = holder;
    }
    return true;
}

bool walk_apply(struct walk *walk, const struct record *record, uint64_t clock_offset)
{
    if (record->type == LOG_HOLDER)
        return apply_holder(walk, record);
    const struct log_walk *body = (const void *)record->body;
    size_t offset = sizeof *body;
    const char *why = take_text(record, &offset);
    const char *module = take_text(record, &offset);
    if (!module)
        return false;
    table_clear(&walk->by_address);
    free(walk->holders.items);
    *walk = (struct walk){body->failure_time + clock_offset,
                          why,
                          module,
                          min_u64(body->in_use, BYTES_BELIEVED),
                          min_u64(body->in_use, BYTES_BELIEVED),
                          min_u64(body->gradients_to_come, BYTES_BELIEVED),
                          .optimizer_to_come = min_u64(body->optimizer_to_come, BYTES_BELIEVED)};
    return true;
}

struct holder *walk_holder_of(const struct walk *walk, const struct held_block *block)
{
    const struct held_address *held = table_find(&walk->by_address, block->id);
    return held && block->birth.time <= walk->time ? held->holder : NULL;
}
