#include "replay/walk.h"

#include "symbols/source.h"

#define WALKED_BYTES_MAX ((uint64_t)1 << 50)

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

/* Reads the layout that holders and traits share. False if it is damaged. */
static bool take_holder(struct holder *holder, const struct record *record)
{
    const struct log_holder *body = (const void *)record->body;
    size_t offset = sizeof *body + body->addresses * sizeof(uint64_t);
    if (!record_body(record, offset) || body->bytes > WALKED_BYTES_MAX)
        return false;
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
    const char *keeper = take_text(record, &offset);
    const char *function = take_text(record, &offset);
    holder->keeper = keeper ? keeper : "";
    holder->function = function ? function : "";
    return file != NULL;
}

static void apply_trait(struct walk *walk, const struct log_holder *body,
                        const struct holder *fields, struct table *sources)
{
    struct trait trait = {fields->name, fields->type, fields->line, fields->bytes,
                          .count = fields->tensors};
    const uint64_t *addresses = (const void *)(body + 1);
    if (body->role == LOG_TRAIT_SETTING) {
        LIST_ADD(walk->settings, trait);
    } else if (body->role == LOG_TRAIT_LOOPS) {
        for (uint32_t i = 0; i < body->addresses; i++)
            source_add_loop(sources, trait.name, (uint32_t)addresses[i]);
    } else if (body->role < LOG_TRAITS && !walk->traits[body->role].bytes) {
        struct trait *kept = &walk->traits[body->role];
        table_clear(&kept->addresses);
        *kept = trait;
        for (uint32_t i = 0; i < body->addresses; i++)
            must(table_obtain(&kept->addresses, addresses[i], sizeof(struct entry)));
    }
}

static bool apply_facts(struct walk *walk, const struct record *record)
{
    size_t offset = sizeof walk->facts;
    walk->facts = *(const struct log_facts *)record->body;
    walk->facts.scratch = min_u64(walk->facts.scratch, WALKED_BYTES_MAX);
    walk->input = take_text(record, &offset);
    return walk->input != NULL;
}

static bool apply_holder(struct walk *walk, const struct record *record, struct table *sources)
{
    const struct log_holder *body = (const void *)record->body;
    struct holder fields;
    if (!take_holder(&fields, record))
        return false;
    if (record->type == LOG_TRAIT) {
        apply_trait(walk, body, &fields, sources);
        return true;
    }
    struct holder *holder = alloc_zeroed(sizeof *holder);
    *holder = fields;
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

bool walk_apply(struct walk *walk, const struct record *record, uint64_t clock_offset,
                struct table *sources)
{
    if (record->type != LOG_WALK)
        return walk->time && (record->type == LOG_FACTS ? apply_facts(walk, record)
                                                        : apply_holder(walk, record, sources));
    const struct log_walk *body = (const void *)record->body;
    size_t offset = sizeof *body;
    const char *why = take_text(record, &offset);
    const char *module = take_text(record, &offset);
    if (!module)
        return false;
    table_clear(&walk->by_address);
    free(walk->holders.items);
    free(walk->settings.items);
    for (enum log_trait trait = 0; walk->traits && trait < LOG_TRAITS; trait++)
        table_clear(&walk->traits[trait].addresses);
    free(walk->traits);
    *walk = (struct walk){body->failure_time + clock_offset,
                          why,
                          module,
                          min_u64(body->in_use, WALKED_BYTES_MAX),
                          min_u64(body->in_use, WALKED_BYTES_MAX),
                          min_u64(body->gradients_to_come, WALKED_BYTES_MAX),
                          .optimizer_to_come = min_u64(body->optimizer_to_come, WALKED_BYTES_MAX),
                          .traits = alloc_zeroed(LOG_TRAITS * sizeof *walk->traits)};
    return true;
}

const struct trait *walk_trait(const struct walk *walk, enum log_trait trait)
{
    static const struct trait none;
    return walk->traits ? &walk->traits[trait] : &none;
}

bool walk_has_trait(const struct walk *walk, enum log_trait trait, const struct held_block *block)
{
    return block->birth.time <= walk->time &&
           table_find(&walk_trait(walk, trait)->addresses, block->id);
}

const struct frame *walk_setting(const struct walk *walk, const char *name)
{
    LIST_EACH(setting, walk->settings)
        if (strcmp(setting->name, name) == 0 && setting->line.file)
            return &setting->line;
    return NULL;
}

struct holder *walk_holder_of(const struct walk *walk, const struct held_block *block)
{
    const struct held_address *held = table_find(&walk->by_address, block->id);
    return held && block->birth.time <= walk->time ? held->holder : NULL;
}
