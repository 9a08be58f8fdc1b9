#include "core/compact/plan.h"

#include "core/base/util.h"
#include "core/compact/lifetimes.h"

enum {
    SPANS_MAX = 4096
};

void plan_raise(struct plan *plan, uint64_t index, unsigned rank, uint64_t size)
{
    if (!plan->ranks || !index || index > plan->count || rank <= plan->ranks[index])
        return;
    plan->bytes[plan->ranks[index]] -= size;
    plan->bytes[rank] += size;
    plan->ranks[index] = (uint8_t)rank;
}

static bool make_room(struct plan *plan, uint64_t span_bytes)
{
    uint64_t gpus = 0;
    for (int gpu = 0; gpu < LOG_GPU_MAX; gpu++)
        gpus += plan->gpus[gpu] != NULL;
    uint64_t spans = span_bytes / max_u64(gpus, 1) / PLAN_SIZE_OF(log_span);
    spans = max_u64(2, min_u64(spans, SPANS_MAX));
    while (plan_span_of(plan, plan->until) >= spans)
        plan->span_shift++;
    for (int gpu = 0; gpu < LOG_GPU_MAX; gpu++)
        if (plan->gpus[gpu] &&
            !(plan->gpus[gpu]->highs = calloc(spans, sizeof *plan->gpus[gpu]->highs)))
            return false;
    plan->ranks = calloc(plan->count + 1, 1);
    return plan->ranks != NULL;
}

/* The step never falls, since the older records have lost their finer checkpoints. */
static void choose_step(struct plan *plan, uint64_t room)
{
    unsigned step = PLAN_RANK_MUST - 1;
    for (; step > plan->step && plan->bytes[step] <= room; step--)
        room -= plan->bytes[step];
    plan->step = step;
}

static void keep_frame(struct keep *keep, bool is_recent, uint32_t id, uint32_t parent,
                       const uint32_t texts[3])
{
    if (is_recent)
        keep_number(&keep->frames, id);
    if (!keep_has_number(&keep->frames, id))
        return;
    keep_number(&keep->frames, parent);
    for (int i = 0; i < 3; i++)
        keep_number(&keep->texts, texts[i]);
}

/* A number is defined before it is used, so a walk backwards meets every use first. */
static bool keep_what_it_uses(void *context, struct log_head *head, struct scan_position position)
{
    struct plan *plan = context;
    bool is_recent = position.index > plan->count;
    uint32_t stack = 0;
    switch ((enum log_type)head->type) {
    case LOG_NATIVE_FRAME: {
        const struct log_native_frame *frame = SCAN_BODY(log_native_frame, head);
        keep_frame(plan->keep, is_recent, frame->id, frame->parent, (uint32_t[3]){0});
        break;
    }
    case LOG_PYTHON_FRAME: {
        const struct log_python_frame *frame = SCAN_BODY(log_python_frame, head);
        keep_frame(plan->keep, is_recent, frame->id, frame->parent,
                   (uint32_t[3]){frame->file, frame->function, frame->full_name});
        break;
    }
    case LOG_OP_FRAME: {
        const struct log_op_frame *frame = SCAN_BODY(log_op_frame, head);
        keep_frame(plan->keep, is_recent, frame->id, frame->parent,
                   (uint32_t[3]){frame->name, frame->shape});
        break;
    }
    case LOG_ALLOC:
        stack = SCAN_BODY(log_alloc, head)->stack;
        break;
    case LOG_GAUGE:
        stack = SCAN_BODY(log_gauge, head)->stack;
        break;
    case LOG_REFUSAL:
    case LOG_OVERSHOOT:
        stack = SCAN_BODY(log_refusal, head)->stack;
        break;
    case LOG_SITE: /* it loses its stack unless something else keeps that */
    case LOG_TEXT:
    case LOG_FREE:
    case LOG_MARK:
    case LOG_HOST:
    case LOG_HOST_TOTAL:
    case LOG_COARSE:
    case LOG_SPAN:
    case LOG_CHARGE:
    case LOG_WALK:
    case LOG_HOLDER:
    case PLAN_COPIED_TYPES:
        break;
    }
    if (stack && plan_keeps(plan, position.index))
        keep_number(&plan->keep->frames, stack);
    return true;
}

bool plan_make(struct plan *plan, struct scan *scan, const struct plan_limits *limits)
{
    if (!lifetimes_follow(plan, scan, limits) || !make_room(plan, limits->spans) ||
        !lifetimes_follow(plan, scan, limits))
        return false;
    choose_step(plan, limits->checkpoints);
    return scan_backward(scan, keep_what_it_uses, plan);
}

void plan_free(struct plan *plan)
{
    for (int gpu = 0; gpu < LOG_GPU_MAX; gpu++) {
        if (plan->gpus[gpu])
            free(plan->gpus[gpu]->highs);
        free(plan->gpus[gpu]);
    }
    free(plan->ranks);
}
