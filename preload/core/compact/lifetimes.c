#include "core/compact/lifetimes.h"

#include <errno.h>

#include "core/base/util.h"
#include "core/compact/host_lifetimes.h"

struct block {
    struct entry entry;
    struct birth birth;
    uint64_t size;
    uint32_t gpu;
    uint8_t kind;
    uint8_t least_rank; /* of a block at the same address, whose end it is */
};

/* As in a replay, the newest growth is the first to shrink. */
struct growth {
    struct growth *under;
    struct birth birth;
    uint64_t base;
};

struct gauge {
    struct entry entry;
    uint64_t size;
    uint32_t gpu;
    struct growth *top;
};

struct gpu_state {
    uint64_t levels[SERIES_COUNT];
    uint64_t peaks[SERIES_COUNT];
    struct birth refusal;
};

struct lifetimes {
    struct plan *plan;
    uint64_t recent;
    struct birth now;
    uint64_t span;
    struct table blocks;
    struct table gauges;
    struct host_lifetimes host;
    struct birth mark;
    uint32_t mark_size;
    unsigned gpu_count; /* no GPU from here on has been seen */
    struct gpu_state gpus[LOG_GPU_MAX];
};

static bool is_ranking(const struct lifetimes *all)
{
    return all->plan->ranks != NULL;
}

/* Of a life that ends now. Tensors are many, and so are left out of the driver's peaks. */
static unsigned rank_of(const struct lifetimes *all, struct birth birth, unsigned gpu,
                        bool is_tensor)
{
    const struct plan *plan = all->plan;
    if (!plan->ranks || all->now.index > plan->count)
        return PLAN_RANK_MUST;
    for (int i = 0; plan->gpus[gpu] && i < INSTANT_COUNT; i++)
        if (plan->gpus[gpu]->instants[i] - birth.index < all->now.index - birth.index &&
            (!is_tensor || i == LOG_LAYER_TENSOR || i >= INSTANT_JOB_REFUSAL))
            return PLAN_RANK_MUST;
    return plan_rank_between(birth.time, all->now.time);
}

static void set_level(struct lifetimes *all, unsigned gpu, unsigned series, uint64_t level)
{
    struct gpu_state *own = &all->gpus[gpu];
    struct plan_gpu *planned = all->plan->gpus[gpu];
    own->levels[series] = level;
    if (is_ranking(all) && series < LOG_LAYERS) {
        uint64_t *high = &planned->highs[all->span][series];
        *high = max_u64(*high, level);
    } else if (!is_ranking(all) && level > own->peaks[series]) {
        own->peaks[series] = level;
        planned->instants[series] = all->now.index;
        if (series == LOG_LAYER_DRIVER)
            planned->instants[INSTANT_STILL_AT_PEAK] = 0;
    }
}

static void move_level(struct lifetimes *all, unsigned gpu, unsigned series, uint64_t up,
                       uint64_t down)
{
    set_level(all, gpu, series, sub_u64(add_u64(all->gpus[gpu].levels[series], up), down));
}

static uint64_t block_key(unsigned gpu, unsigned kind, uint64_t id)
{
    return id ^ (uint64_t)(gpu << 4 | kind) << 52;
}

/* Returns its rank. */
static unsigned end_block(struct lifetimes *all, struct block *block, uint64_t credit)
{
    enum log_layer layer = log_layer_of(block->kind);
    unsigned rank = rank_of(all, block->birth, block->gpu, layer == LOG_LAYER_TENSOR);
    rank = (unsigned)max_u64(rank, block->least_rank);
    plan_raise(all->plan, block->birth.index, rank, PLAN_SIZE_OF(log_alloc));
    move_level(all, block->gpu, layer, 0, layer == LOG_LAYER_DRIVER ? credit : block->size);
    table_remove(&all->blocks, &block->entry);
    free(block);
    return rank;
}

static bool on_alloc(struct lifetimes *all, unsigned gpu, const struct log_alloc *body)
{
    uint64_t key = block_key(gpu, body->kind, body->id);
    struct block *block = table_find(&all->blocks, key);
    unsigned least_rank = block ? end_block(all, block, 0) : 0;
    if (!(block = malloc(sizeof *block)) || !table_add(&all->blocks, &block->entry, key)) {
        free(block);
        return false;
    }
    block->birth = all->now;
    block->size = body->size;
    block->gpu = gpu;
    block->kind = (uint8_t)body->kind;
    block->least_rank = (uint8_t)least_rank;
    enum log_layer layer = log_layer_of(body->kind);
    const struct gpu_state *own = &all->gpus[gpu];
    move_level(all, gpu, layer, layer == LOG_LAYER_DRIVER ? body->charge : body->size, 0);
    if (!is_ranking(all) && layer == LOG_LAYER_DRIVER && !body->charge &&
        own->levels[layer] == own->peaks[layer])
        all->plan->gpus[gpu]->instants[INSTANT_STILL_AT_PEAK] = all->now.index;
    return true;
}

static void on_free(struct lifetimes *all, unsigned gpu, const struct log_free *body)
{
    struct block *block = table_find(&all->blocks, block_key(gpu, body->kind, body->id));
    if (block)
        plan_raise(all->plan, all->now.index, end_block(all, block, body->credit),
                   PLAN_SIZE_OF(log_free));
}

/* The record that ends a growth has no rank: the rewrite keeps it if it undoes one that
 * was kept. */
static void shrink(struct lifetimes *all, struct gauge *gauge, uint64_t size)
{
    for (struct growth *top; (top = gauge->top) && top->base >= size; free(top)) {
        plan_raise(all->plan, top->birth.index, rank_of(all, top->birth, gauge->gpu, false),
                   2 * PLAN_SIZE_OF(log_gauge));
        gauge->top = top->under;
    }
}

static bool on_gauge(struct lifetimes *all, unsigned gpu, const struct log_gauge *body)
{
    struct gauge *gauge =
        table_obtain(&all->gauges, block_key(gpu, body->kind, body->id), sizeof *gauge);
    if (!gauge)
        return false;
    gauge->gpu = gpu;
    shrink(all, gauge, body->size);
    if (body->size > gauge->size) {
        struct growth *growth = malloc(sizeof *growth);
        if (!growth)
            return false;
        *growth = (struct growth){gauge->top, all->now, gauge->size};
        gauge->top = growth;
    }
    bool is_charged = !(body->flags & LOG_FLAG_UNCHARGED);
    if (is_charged)
        move_level(all, gpu, LOG_LAYER_DRIVER, body->size, gauge->size);
    if (is_charged || body->kind != LOG_KIND_OVERHEAD)
        move_level(all, gpu, body->kind == LOG_KIND_OVERHEAD ? SERIES_OVERHEAD : SERIES_POOLS,
                   body->size, gauge->size);
    gauge->size = body->size;
    return true;
}

static void end_refusal(struct lifetimes *all, unsigned gpu)
{
    struct birth birth = all->gpus[gpu].refusal;
    const struct plan_gpu *planned = all->plan->gpus[gpu];
    bool is_cause = planned && birth.index == planned->cause;
    plan_raise(all->plan, birth.index, is_cause ? PLAN_RANK_MUST : rank_of(all, birth, gpu, true),
               PLAN_SIZE_OF(log_refusal));
}

static void on_refusal(struct lifetimes *all, unsigned gpu)
{
    struct plan_gpu *planned = all->plan->gpus[gpu];
    end_refusal(all, gpu);
    all->gpus[gpu].refusal = all->now;
    if (is_ranking(all))
        return;
    planned->cause = planned->instants[INSTANT_LAST_REFUSAL];
    planned->instants[INSTANT_LAST_REFUSAL] = all->now.index;
    if (!planned->instants[INSTANT_FIRST_REFUSAL])
        planned->instants[INSTANT_FIRST_REFUSAL] = all->now.index;
}

static void end_mark(struct lifetimes *all)
{
    for (unsigned gpu = 0; gpu == 0 || gpu < all->gpu_count; gpu++)
        plan_raise(all->plan, all->mark.index, rank_of(all, all->mark, gpu, false), all->mark_size);
}

static void pass_time(struct lifetimes *all, uint64_t time)
{
    struct plan *plan = all->plan;
    all->now.time = max_u64(all->now.time, time);
    if (!is_ranking(all)) {
        for (unsigned gpu = 0; gpu < all->gpu_count; gpu++)
            for (int i = 0; plan->gpus[gpu] && i < 2; i++)
                if (all->now.time <= plan->keep->job_times[gpu][i])
                    plan->gpus[gpu]->instants[INSTANT_JOB_PEAK + i] = all->now.index;
        return;
    }
    while (all->span < plan_span_of(plan, min_u64(all->now.time, plan->until))) {
        host_lifetimes_end_span(&all->host, plan);
        all->span++;
        for (unsigned gpu = 0; gpu < all->gpu_count; gpu++)
            if (plan->gpus[gpu])
                memcpy(plan->gpus[gpu]->highs[all->span], all->gpus[gpu].levels,
                       sizeof *plan->gpus[gpu]->highs);
    }
}

static void on_span(struct lifetimes *all, unsigned gpu, const struct log_span *body)
{
    for (int layer = 0; is_ranking(all) && layer < LOG_LAYERS; layer++) {
        uint64_t *high = &all->plan->gpus[gpu]->highs[all->span][layer];
        *high = max_u64(*high, body->highs[layer]);
    }
}

static bool on_gpu(struct lifetimes *all, unsigned gpu)
{
    struct plan_gpu **planned = &all->plan->gpus[gpu];
    if (!*planned && !is_ranking(all))
        *planned = calloc(1, sizeof **planned);
    all->gpu_count = (unsigned)max_u64(all->gpu_count, gpu + 1);
    return *planned != NULL;
}

static bool apply(struct lifetimes *all, struct log_head *head)
{
    switch ((enum log_type)head->type) {
    case LOG_ALLOC:
        return on_alloc(all, head->gpu, SCAN_BODY(log_alloc, head));
    case LOG_FREE:
        on_free(all, head->gpu, SCAN_BODY(log_free, head));
        return true;
    case LOG_GAUGE:
        return on_gauge(all, head->gpu, SCAN_BODY(log_gauge, head));
    case LOG_REFUSAL:
        on_refusal(all, head->gpu);
        return true;
    case LOG_MARK:
        end_mark(all);
        all->mark = all->now;
        all->mark_size = head->size;
        return true;
    case LOG_HOST:
        return !is_ranking(all) ||
               host_lifetimes_sample(&all->host, all->plan, all->now, SCAN_BODY(log_host, head));
    case LOG_HOST_TOTAL:
        host_lifetimes_total(&all->host, all->plan, all->now, SCAN_BODY(log_host_total, head));
        return true;
    case LOG_SPAN:
        on_span(all, head->gpu, SCAN_BODY(log_span, head));
        return true;
    case LOG_CHARGE:
        set_level(all, head->gpu, LOG_LAYER_DRIVER, SCAN_BODY(log_charge, head)->charge);
        return true;
    case LOG_COARSE:
        all->plan->step = (unsigned)min_u64(SCAN_BODY(log_coarse, head)->step, PLAN_STEP_MAX);
        return true;
    case LOG_WALK:
        all->plan->last_walk = all->now.index;
        return true;
    case LOG_HOLDER:
    case LOG_OVERSHOOT: /* never ranked, so only counted */
    case LOG_SITE:
    case LOG_TEXT:
    case LOG_NATIVE_FRAME:
    case LOG_PYTHON_FRAME:
    case LOG_OP_FRAME:
    case PLAN_COPIED_TYPES:
        break;
    }
    return true;
}

static bool visit(void *context, struct log_head *head, struct scan_position position)
{
    struct lifetimes *all = context;
    struct plan *plan = all->plan;
    if (is_ranking(all) ? position.index > plan->count : position.offset >= all->recent)
        return true;
    all->now.index = position.index;
    if (log_is_about_gpu(head->type) && !on_gpu(all, head->gpu))
        return false;
    if (log_has_time(head->type))
        pass_time(all, *(uint64_t *)(head + 1));
    return apply(all, head);
}

/* What is still alive is kept, since later records may end it. */
static void end_all(struct lifetimes *all)
{
    if (!is_ranking(all)) {
        all->plan->count = all->now.index;
        all->plan->until = all->now.time;
    }
    all->now.index = all->plan->count + 1;
    TABLE_EACH(struct block, block, &all->blocks)
        plan_raise(all->plan, block->birth.index, PLAN_RANK_MUST, PLAN_SIZE_OF(log_alloc));
    TABLE_EACH(struct gauge, gauge, &all->gauges)
        shrink(all, gauge, 0);
    for (unsigned gpu = 0; gpu < all->gpu_count; gpu++)
        end_refusal(all, gpu);
    end_mark(all);
    host_lifetimes_end(&all->host, all->plan);
    table_clear(&all->blocks);
    table_clear(&all->gauges);
}

bool lifetimes_follow(struct plan *plan, struct scan *scan, const struct plan_limits *limits)
{
    struct lifetimes *all = calloc(1, sizeof *all);
    if (!all)
        return false;
    all->plan = plan;
    all->recent = limits->recent;
    all->now.time = plan->start;
    bool is_done = scan_forward(scan, visit, all);
    int error = errno;
    end_all(all);
    free(all);
    errno = error;
    return is_done;
}
