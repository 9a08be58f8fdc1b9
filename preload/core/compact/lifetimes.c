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

struct gpu_lives {
    uint64_t levels[SERIES_COUNT];
    uint64_t peaks[SERIES_COUNT];
    struct birth refusal;
};

struct lives {
    struct plan *plan;
    uint64_t recent;
    struct birth now;
    uint64_t span;
    struct table blocks;
    struct table gauges;
    struct host_lives host;
    struct birth mark;
    uint32_t mark_size;
    unsigned gpu_count; /* no GPU from here on has been seen */
    struct gpu_lives gpus[LOG_GPU_MAX];
};

static bool is_ranking(const struct lives *lives)
{
    return lives->plan->ranks != NULL;
}

/* Of a life that ends now. Tensors are many, and so are left out of the driver's peaks. */
static unsigned rank_of(const struct lives *lives, struct birth birth, unsigned gpu, bool is_tensor)
{
    const struct plan *plan = lives->plan;
    if (!plan->ranks || lives->now.index > plan->count)
        return PLAN_RANK_MUST;
    for (int i = 0; plan->gpus[gpu] && i < INSTANT_COUNT; i++)
        if (plan->gpus[gpu]->instants[i] - birth.index < lives->now.index - birth.index &&
            (!is_tensor || i == LOG_LAYER_TENSOR || i >= INSTANT_JOB_REFUSAL))
            return PLAN_RANK_MUST;
    return plan_rank_between(birth.time, lives->now.time);
}

static void set_level(struct lives *lives, unsigned gpu, unsigned series, uint64_t level)
{
    struct gpu_lives *own = &lives->gpus[gpu];
    struct plan_gpu *planned = lives->plan->gpus[gpu];
    own->levels[series] = level;
    if (is_ranking(lives) && series < LOG_LAYERS) {
        uint64_t *high = &planned->highs[lives->span][series];
        *high = max_u64(*high, level);
    } else if (!is_ranking(lives) && level > own->peaks[series]) {
        own->peaks[series] = level;
        planned->instants[series] = lives->now.index;
        if (series == LOG_LAYER_DRIVER)
            planned->instants[INSTANT_STILL_AT_PEAK] = 0;
    }
}

static void move_level(struct lives *lives, unsigned gpu, unsigned series, uint64_t up,
                       uint64_t down)
{
    set_level(lives, gpu, series, sub_u64(add_u64(lives->gpus[gpu].levels[series], up), down));
}

static uint64_t block_key(unsigned gpu, unsigned kind, uint64_t id)
{
    return id ^ (uint64_t)(gpu << 4 | kind) << 52;
}

/* Returns its rank. */
static unsigned end_block(struct lives *lives, struct block *block, uint64_t credit)
{
    enum log_layer layer = log_layer_of(block->kind);
    unsigned rank = rank_of(lives, block->birth, block->gpu, layer == LOG_LAYER_TENSOR);
    rank = (unsigned)max_u64(rank, block->least_rank);
    plan_raise(lives->plan, block->birth.index, rank, PLAN_SIZE_OF(log_alloc));
    move_level(lives, block->gpu, layer, 0, layer == LOG_LAYER_DRIVER ? credit : block->size);
    table_remove(&lives->blocks, &block->entry);
    free(block);
    return rank;
}

static bool on_alloc(struct lives *lives, unsigned gpu, const struct log_alloc *body)
{
    uint64_t key = block_key(gpu, body->kind, body->id);
    struct block *block = table_find(&lives->blocks, key);
    unsigned least_rank = block ? end_block(lives, block, 0) : 0;
    if (!(block = malloc(sizeof *block)) || !table_add(&lives->blocks, &block->entry, key)) {
        free(block);
        return false;
    }
    block->birth = lives->now;
    block->size = body->size;
    block->gpu = gpu;
    block->kind = (uint8_t)body->kind;
    block->least_rank = (uint8_t)least_rank;
    enum log_layer layer = log_layer_of(body->kind);
    const struct gpu_lives *own = &lives->gpus[gpu];
    move_level(lives, gpu, layer, layer == LOG_LAYER_DRIVER ? body->charge : body->size, 0);
    if (!is_ranking(lives) && layer == LOG_LAYER_DRIVER && !body->charge &&
        own->levels[layer] == own->peaks[layer])
        lives->plan->gpus[gpu]->instants[INSTANT_STILL_AT_PEAK] = lives->now.index;
    return true;
}

static void on_free(struct lives *lives, unsigned gpu, const struct log_free *body)
{
    struct block *block = table_find(&lives->blocks, block_key(gpu, body->kind, body->id));
    if (block)
        plan_raise(lives->plan, lives->now.index, end_block(lives, block, body->credit),
                   PLAN_SIZE_OF(log_free));
}

/* The record that ends a growth has no rank: the rewrite keeps it if it undoes one that was kept.
 */
static void shrink(struct lives *lives, struct gauge *gauge, uint64_t size)
{
    for (struct growth *top; (top = gauge->top) && top->base >= size; free(top)) {
        plan_raise(lives->plan, top->birth.index, rank_of(lives, top->birth, gauge->gpu, false),
                   2 * PLAN_SIZE_OF(log_gauge));
        gauge->top = top->under;
    }
}

static bool on_gauge(struct lives *lives, unsigned gpu, const struct log_gauge *body)
{
    struct gauge *gauge =
        table_obtain(&lives->gauges, block_key(gpu, body->kind, body->id), sizeof *gauge);
    if (!gauge)
        return false;
    gauge->gpu = gpu;
    shrink(lives, gauge, body->size);
    if (body->size > gauge->size) {
        struct growth *growth = malloc(sizeof *growth);
        if (!growth)
            return false;
        *growth = (struct growth){gauge->top, lives->now, gauge->size};
        gauge->top = growth;
    }
    bool is_charged = !(body->flags & LOG_FLAG_UNCHARGED);
    if (is_charged)
        move_level(lives, gpu, LOG_LAYER_DRIVER, body->size, gauge->size);
    if (is_charged || body->kind != LOG_KIND_OVERHEAD)
        move_level(lives, gpu, body->kind == LOG_KIND_OVERHEAD ? SERIES_OVERHEAD : SERIES_POOLS,
                   body->size, gauge->size);
    gauge->size = body->size;
    return true;
}

static void end_refusal(struct lives *lives, unsigned gpu)
{
    struct birth birth = lives->gpus[gpu].refusal;
    const struct plan_gpu *planned = lives->plan->gpus[gpu];
    bool is_cause = planned && birth.index == planned->cause;
    plan_raise(lives->plan, birth.index,
               is_cause ? PLAN_RANK_MUST : rank_of(lives, birth, gpu, true),
               PLAN_SIZE_OF(log_refusal));
}

static void on_refusal(struct lives *lives, unsigned gpu)
{
    struct plan_gpu *planned = lives->plan->gpus[gpu];
    end_refusal(lives, gpu);
    lives->gpus[gpu].refusal = lives->now;
    if (is_ranking(lives))
        return;
    planned->cause = planned->instants[INSTANT_LAST_REFUSAL];
    planned->instants[INSTANT_LAST_REFUSAL] = lives->now.index;
    if (!planned->instants[INSTANT_FIRST_REFUSAL])
        planned->instants[INSTANT_FIRST_REFUSAL] = lives->now.index;
}

static void end_mark(struct lives *lives)
{
    for (unsigned gpu = 0; gpu == 0 || gpu < lives->gpu_count; gpu++)
        plan_raise(lives->plan, lives->mark.index, rank_of(lives, lives->mark, gpu, false),
                   lives->mark_size);
}

static void pass_time(struct lives *lives, uint64_t time)
{
    struct plan *plan = lives->plan;
    lives->now.time = max_u64(lives->now.time, time);
    if (!is_ranking(lives)) {
        for (unsigned gpu = 0; gpu < lives->gpu_count; gpu++)
            for (int i = 0; plan->gpus[gpu] && i < 2; i++)
                if (lives->now.time <= plan->keep->job_times[gpu][i])
                    plan->gpus[gpu]->instants[INSTANT_JOB_PEAK + i] = lives->now.index;
        return;
    }
    while (lives->span < plan_span_of(plan, min_u64(lives->now.time, plan->until))) {
        host_lives_end_span(&lives->host, plan);
        lives->span++;
        for (unsigned gpu = 0; gpu < lives->gpu_count; gpu++)
            if (plan->gpus[gpu])
                memcpy(plan->gpus[gpu]->highs[lives->span], lives->gpus[gpu].levels,
                       sizeof *plan->gpus[gpu]->highs);
    }
}

static void on_span(struct lives *lives, unsigned gpu, const struct log_span *body)
{
    for (int layer = 0; is_ranking(lives) && layer < LOG_LAYERS; layer++) {
        uint64_t *high = &lives->plan->gpus[gpu]->highs[lives->span][layer];
        *high = max_u64(*high, body->highs[layer]);
    }
}

static bool on_gpu(struct lives *lives, unsigned gpu)
{
    struct plan_gpu **planned = &lives->plan->gpus[gpu];
    if (!*planned && !is_ranking(lives))
        *planned = calloc(1, sizeof **planned);
    lives->gpu_count = (unsigned)max_u64(lives->gpu_count, gpu + 1);
    return *planned != NULL;
}

static bool apply(struct lives *lives, struct log_head *head)
{
    switch ((enum log_type)head->type) {
    case LOG_ALLOC:
        return on_alloc(lives, head->gpu, SCAN_BODY(log_alloc, head));
    case LOG_FREE:
        on_free(lives, head->gpu, SCAN_BODY(log_free, head));
        return true;
    case LOG_GAUGE:
        return on_gauge(lives, head->gpu, SCAN_BODY(log_gauge, head));
    case LOG_REFUSAL:
        on_refusal(lives, head->gpu);
        return true;
    case LOG_MARK:
        end_mark(lives);
        lives->mark = lives->now;
        lives->mark_size = head->size;
        return true;
    case LOG_HOST:
        return !is_ranking(lives) ||
               host_lives_sample(&lives->host, lives->plan, lives->now, SCAN_BODY(log_host, head));
    case LOG_HOST_TOTAL:
        host_lives_total(&lives->host, lives->plan, lives->now, SCAN_BODY(log_host_total, head));
        return true;
    case LOG_SPAN:
        on_span(lives, head->gpu, SCAN_BODY(log_span, head));
        return true;
    case LOG_CHARGE:
        set_level(lives, head->gpu, LOG_LAYER_DRIVER, SCAN_BODY(log_charge, head)->charge);
        return true;
    case LOG_COARSE:
        lives->plan->step = (unsigned)min_u64(SCAN_BODY(log_coarse, head)->step, PLAN_STEP_MAX);
        return true;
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

static bool visit(void *context, struct log_head *head, struct scan_place place)
{
    struct lives *lives = context;
    struct plan *plan = lives->plan;
    if (is_ranking(lives) ? place.index > plan->count : place.offset >= lives->recent)
        return true;
    lives->now.index = place.index;
    if (log_is_about_gpu(head->type) && !on_gpu(lives, head->gpu))
        return false;
    if (log_has_time(head->type))
        pass_time(lives, *(uint64_t *)(head + 1));
    return apply(lives, head);
}

/* What is still alive is kept, since later records may end it. */
static void end_all(struct lives *lives)
{
    if (!is_ranking(lives)) {
        lives->plan->count = lives->now.index;
        lives->plan->until = lives->now.time;
    }
    lives->now.index = lives->plan->count + 1;
    TABLE_EACH(struct block, block, &lives->blocks)
        plan_raise(lives->plan, block->birth.index, PLAN_RANK_MUST, PLAN_SIZE_OF(log_alloc));
    TABLE_EACH(struct gauge, gauge, &lives->gauges)
        shrink(lives, gauge, 0);
    for (unsigned gpu = 0; gpu < lives->gpu_count; gpu++)
        end_refusal(lives, gpu);
    end_mark(lives);
    host_lives_end(&lives->host, lives->plan);
    table_clear(&lives->blocks);
    table_clear(&lives->gauges);
}

bool lives_follow(struct plan *plan, struct scan *scan, const struct plan_limits *limits)
{
    struct lives *lives = calloc(1, sizeof *lives);
    if (!lives)
        return false;
    lives->plan = plan;
    lives->recent = limits->recent;
    lives->now.time = plan->start;
    scan_rewind(scan);
    bool is_done = scan_forward(scan, limits->end, visit, lives);
    int error = errno;
    end_all(lives);
    free(lives);
    errno = error;
    return is_done;
}
