#include "analysis/events.h"

/* No honest record comes near this, and sums of such sizes stay within a JSON integer. */
#define SIZE_MAX_BELIEVED ((uint64_t)1 << 53)

struct live_block {
    struct entry entry;
    struct site *site;
    uint64_t size;
};

struct segment {
    struct site *site;
    uint64_t size;
};

/* Growth belongs to the line that caused it, and the newest growth is the first to shrink. */
struct live_gauge {
    struct entry entry;
    uint64_t size;
    LIST(struct segment) segments;
};

bool event_has_time(const struct record *record)
{
    return record->size >= sizeof(uint64_t) &&
           (record->type == LOG_GPU || record->type == LOG_STATE ||
            (record->type >= LOG_ALLOC && record->type <= LOG_PEERS));
}

static enum layer_id layer_of(enum log_kind kind)
{
    if (kind == LOG_KIND_PINNED)
        return LAYER_HOST;
    return kind == LOG_KIND_POOLED || kind == LOG_KIND_TENSOR ? LAYER_TENSOR : LAYER_DRIVER;
}

static struct site *site_for(struct usage *usage, enum log_kind kind, uint32_t stack,
                             unsigned flags)
{
    struct process *process = usage->process;
    bool is_uncharged = layer_of(kind) == LAYER_DRIVER && flags & LOG_FLAG_UNCHARGED;
    uint64_t key = hash_word(stack_tree_hash(&process->stacks, stack),
                             (uint64_t)usage->index << 16 | kind << 1 | is_uncharged);
    bool is_new;
    struct site *site = alloc_entry(&process->sites, key, sizeof *site, &is_new);
    if (is_new) {
        site->usage = usage;
        site->layer = layer_of(kind);
        site->kind = kind;
        site->is_uncharged = is_uncharged;
        site->stack_id = stack;
    }
    return site;
}

static uint64_t moved(uint64_t value, int64_t change)
{
    return change < 0 ? sub_u64(value, (uint64_t)-change)
                      : min_u64(value + (uint64_t)change, INT64_MAX);
}

static void move_site(struct site *site, int64_t bytes, int blocks)
{
    const struct usage *usage = site->usage;
    level_set(&site->bytes, usage->card, usage, site->layer, moved(site->bytes.now, bytes));
    level_set(&site->blocks, usage->card, usage, site->layer, moved(site->blocks.now, blocks));
}

static void move_peak(struct peak *peak, int64_t change, uint64_t time)
{
    peak->now = moved(peak->now, change);
    if (peak->now > peak->bytes) {
        peak->bytes = peak->now;
        peak->time = time;
    }
    /* A block on an open page moves no charge, but belongs to the peak at which it is made. */
    if (peak->now == peak->bytes && (peak->time == time || !change))
        peak->marks++;
}

/* Call it after the sites have moved, since it may mark a peak. */
static void move_layer(struct usage *usage, enum layer_id layer, int64_t change)
{
    struct card *card = usage->card;
    level_set(&card->levels[layer], card, NULL, layer, moved(card->levels[layer].now, change));
    move_peak(&usage->layers[layer], change, usage->process->last);
    move_peak(&card->layers[layer], change, usage->process->last);
}

static void drop_block(struct usage *usage, enum log_kind kind, uint64_t id, uint64_t credit)
{
    struct live_block *block = table_find(&usage->blocks[kind], id);
    if (!block)
        return;
    enum layer_id layer = layer_of(kind);
    move_site(block->site, -(int64_t)block->size, -1);
    if (layer != LAYER_DRIVER || credit)
        move_layer(usage, layer, -(int64_t)(layer == LAYER_DRIVER ? credit : block->size));
    table_remove(&usage->blocks[kind], &block->entry);
    free(block);
}

static bool apply_alloc(struct usage *usage, const struct log_alloc *body)
{
    if (!body || !stack_tree_has(&usage->process->stacks, body->stack) ||
        body->size > SIZE_MAX_BELIEVED || body->charge > SIZE_MAX_BELIEVED)
        return false;
    if (body->kind >= LOG_KIND_COUNT)
        return true;
    drop_block(usage, body->kind, body->id, 0);
    struct live_block *block =
        must(table_create(&usage->blocks[body->kind], body->id, sizeof *block));
    struct site *site = site_for(usage, body->kind, body->stack, body->flags);
    block->site = site;
    block->size = body->size;
    site->allocations += !(body->flags & LOG_FLAG_RESTORED);
    site->largest = max_u64(site->largest, body->size);
    move_site(site, (int64_t)body->size, 1);
    move_layer(usage, site->layer,
               (int64_t)(site->layer == LAYER_DRIVER ? body->charge : body->size));
    return true;
}

static bool apply_free(struct usage *usage, const struct log_free *body)
{
    if (!body || body->credit > SIZE_MAX_BELIEVED)
        return false;
    if (body->kind < LOG_KIND_COUNT)
        drop_block(usage, body->kind, body->id, body->credit);
    return true;
}

static void resize_gauge(struct live_gauge *gauge, struct usage *usage,
                         const struct log_gauge *body)
{
    if (body->size > gauge->size) {
        struct segment grown = {site_for(usage, body->kind, body->stack, body->flags),
                                body->size - gauge->size};
        grown.site->allocations++;
        move_site(grown.site, (int64_t)grown.size, 0);
        if (gauge->segments.count &&
            gauge->segments.items[gauge->segments.count - 1].site == grown.site)
            gauge->segments.items[gauge->segments.count - 1].size += grown.size;
        else
            LIST_ADD(gauge->segments, grown);
    }
    for (uint64_t left = sub_u64(gauge->size, body->size); left;) {
        struct segment *newest = &gauge->segments.items[gauge->segments.count - 1];
        uint64_t part = min_u64(left, newest->size);
        move_site(newest->site, -(int64_t)part, 0);
        left -= part;
        newest->size -= part;
        gauge->segments.count -= !newest->size;
    }
    gauge->size = body->size;
}

static bool apply_gauge(struct usage *usage, const struct log_gauge *body)
{
    if (!body || !stack_tree_has(&usage->process->stacks, body->stack) ||
        body->size > SIZE_MAX_BELIEVED)
        return false;
    if (body->kind < LOG_KIND_POOL || body->kind > LOG_KIND_OVERHEAD)
        return true;
    bool is_new;
    struct live_gauge *gauge =
        alloc_entry(&usage->gauges, hash_word(body->kind, body->id), sizeof *gauge, &is_new);
    int64_t change = (int64_t)body->size - (int64_t)gauge->size;
    resize_gauge(gauge, usage, body);
    if (body->kind == LOG_KIND_OVERHEAD)
        usage->overhead_is_estimate |= (body->flags & LOG_FLAG_ESTIMATE) != 0;
    if (body->flags & LOG_FLAG_UNCHARGED)
        return true;
    if (body->kind == LOG_KIND_OVERHEAD)
        usage->overhead_peak = max_u64(usage->overhead_peak, body->size);
    move_layer(usage, LAYER_DRIVER, change);
    return true;
}

static bool apply_refusal(struct usage *usage, enum log_type type, const struct log_refusal *body)
{
    if (!body || !stack_tree_has(&usage->process->stacks, body->stack))
        return false;
    if (body->scope > LOG_SCOPE_CARD || body->kind >= LOG_KIND_COUNT)
        return true;
    if (type == LOG_OVERSHOOT) {
        usage->overshoots++;
        usage->worst_overshoot =
            max_u64(usage->worst_overshoot, sub_u64(body->charged, body->limit));
        return true;
    }
    if (body->flags & LOG_FLAG_OBSERVED)
        usage->observed_refusals++;
    else if (body->scope == LOG_SCOPE_CARD)
        usage->card_refusals++;
    else
        usage->refusals++;
    usage->last_refusal =
        (struct refusal){.time = usage->process->last, .usage = usage, .record = *body};
    usage->card->last_refusal = usage->last_refusal;
    usage->card->refusal_marks++;
    return true;
}

void event_process_gone(struct process *process)
{
    if (process->is_gone)
        return;
    process->is_gone = true;
    TABLE_EACH(struct site, site, &process->sites)
        move_site(site, -(int64_t)site->bytes.now, 0);
    for (int i = 0; i < LOG_GPU_MAX; i++) {
        struct usage *usage = process->usages[i];
        if (!usage)
            continue;
        usage->charged_last = usage->layers[LAYER_DRIVER].now;
        for (enum layer_id layer = 0; layer < LAYER_COUNT; layer++)
            if (usage->layers[layer].now)
                move_layer(usage, layer, -(int64_t)usage->layers[layer].now);
    }
}

static bool is_listed(const uint64_t *tokens, uint32_t count, uint64_t token)
{
    while (count--)
        if (tokens[count] == token)
            return true;
    return false;
}

/* A killed process cannot log its end, but a peer that no longer sees it gives it away. */
static bool apply_peers(struct usage *usage, const struct record *record)
{
    const struct log_peers *body = record_body(record, sizeof *body);
    if (!body || !record_body(record, sizeof *body + body->count * sizeof(uint64_t)))
        return false;
    LIST_EACH(peer, usage->card->usages) {
        struct process *other = (*peer)->process;
        if (!other->is_gone && other->reader.state != READER_OPEN &&
            strcmp(other->job_name, usage->process->job_name) == 0 &&
            !is_listed((const uint64_t *)(body + 1), body->count, other->reader.header.token))
            event_process_gone(other);
    }
    return true;
}

static struct card *card_for(struct process *process, const struct log_gpu *body, const char *name)
{
    const char *host = process->reader.header.host;
    LIST_EACH(card, process->job->cards)
        if (memcmp((*card)->uuid.bytes, body->uuid, sizeof body->uuid) == 0)
            return *card;
    struct card *card = alloc_zeroed(sizeof *card);
    *card = (struct card){.host = host, .name = must(strdup(name)), .total = body->total};
    memcpy(card->uuid.bytes, body->uuid, sizeof body->uuid);
    LIST_ADD(process->job->cards, card);
    return card;
}

static bool apply_gpu(struct process *process, const struct record *record)
{
    const struct log_gpu *body = (const void *)record->body;
    const char *name = record_text(record, sizeof *body);
    if (!name || record->gpu >= LOG_GPU_MAX || process->usages[record->gpu])
        return false;
    struct usage *usage = alloc_zeroed(sizeof *usage);
    usage->process = process;
    usage->card = card_for(process, body, name);
    usage->index = record->gpu;
    usage->ordinal = body->ordinal;
    usage->observed = body->observed;
    memcpy(usage->limits, body->limits, sizeof usage->limits);
    LIST_ADD(usage->card->usages, usage);
    process->usages[record->gpu] = usage;
    return true;
}

static bool apply_command(struct process *process, const struct record *record)
{
    const struct log_command *body = record_body(record, sizeof *body);
    if (!body || process->arguments.count)
        return false;
    size_t offset = sizeof *body;
    const char *text;
    for (uint64_t i = 0; i < body->arguments + (uint64_t)2 && (text = record_text(record, offset));
         i++) {
        offset += strlen(text) + 1;
        text = must(strdup(text));
        if (i == 0)
            process->job_name = text;
        else if (i == 1)
            process->folder = text;
        else
            LIST_ADD(process->arguments, text);
    }
    return true;
}

static bool apply_state(struct process *process, const struct log_state *body)
{
    static const enum ending endings[] = {
        [LOG_STATE_RUNNING] = ENDING_UNRECORDED,
        [LOG_STATE_EXITING] = ENDING_EXITED,
        [LOG_STATE_EXEC] = ENDING_EXEC,
        [LOG_STATE_JOB_EXITED] = ENDING_EXITED,
        [LOG_STATE_JOB_SIGNALLED] = ENDING_SIGNALLED,
    };
    if (body && body->code < COUNT_OF(endings)) {
        process->ending = endings[body->code];
        process->status = (int)(body->value & 0xff);
    }
    return body != NULL;
}

static bool apply_to_gpu(struct usage *usage, const struct record *record)
{
    switch (record->type) {
    case LOG_ALLOC:
        return apply_alloc(usage, record_body(record, sizeof(struct log_alloc)));
    case LOG_FREE:
        return apply_free(usage, record_body(record, sizeof(struct log_free)));
    case LOG_GAUGE:
        return apply_gauge(usage, record_body(record, sizeof(struct log_gauge)));
    case LOG_PEERS:
        return apply_peers(usage, record);
    default:
        return apply_refusal(usage, record->type, record_body(record, sizeof(struct log_refusal)));
    }
}

bool event_apply(struct process *process, const struct record *record)
{
    const char *text;
    switch (record->type) {
    case LOG_COMMAND:
        return apply_command(process, record);
    case LOG_GPU:
        return apply_gpu(process, record);
    case LOG_TEXT:
    case LOG_MODULE:
    case LOG_NATIVE_FRAME:
    case LOG_PYTHON_FRAME:
        return stack_tree_add(&process->stacks, record);
    case LOG_ALLOC:
    case LOG_FREE:
    case LOG_GAUGE:
    case LOG_REFUSAL:
    case LOG_OVERSHOOT:
    case LOG_PEERS:
        return record->gpu < LOG_GPU_MAX && process->usages[record->gpu] &&
               apply_to_gpu(process->usages[record->gpu], record);
    case LOG_NOTE:
        if ((text = record_text(record, sizeof(struct log_note))))
            job_note(process->job, text);
        return text != NULL;
    case LOG_STATE:
        return apply_state(process, record_body(record, sizeof(struct log_state)));
    default:
        return true;
    }
}
