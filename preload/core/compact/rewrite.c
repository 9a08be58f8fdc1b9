#include "core/compact/rewrite.h"

#include <errno.h>

#include "core/base/table.h"
#include "core/base/util.h"

/* A figure as it really was, and as a replay of the new log will have it. */
struct figure {
    uint64_t real;
    uint64_t written;
};

struct gauge {
    struct entry entry;
    struct figure size;
};

struct site {
    struct entry entry;
    struct log_site body;
    uint16_t gpu;
};

struct gpu_sums {
    struct figure charge;
    struct log_span span; /* so far */
};

struct rewrite {
    const struct plan *plan;
    struct log_file *out;
    uint64_t max_size;
    int error;
    uint64_t time;
    uint64_t span;
    uint64_t next_instant; /* of any GPU */
    struct table gauges;
    struct table sites;
    struct gpu_sums *gpus[LOG_GPU_MAX]; /* once it is in the new log */
};

static void put(struct rewrite *rewrite, struct log_head head, const void *body)
{
    char *room = NULL;
    errno = EFBIG;
    if (!rewrite->error && rewrite->out->end + head.size + sizeof head <= rewrite->max_size)
        room = log_file_room(rewrite->out, head.size, rewrite->max_size);
    if (room) {
        memcpy(room + sizeof head, body, head.size - sizeof head);
        log_file_commit(rewrite->out, room, head);
    } else if (!rewrite->error) {
        rewrite->error = errno;
    }
}

#define PUT(rewrite, type, gpu, body)                                                              \
    put(rewrite, (struct log_head){type, (uint16_t)(gpu), sizeof(struct log_head) + sizeof(body)}, \
        &(body))

/* A page's charge comes with one block and goes with another, and only one may have been kept. */
static void put_charge(struct rewrite *rewrite, unsigned gpu)
{
    struct figure *charge = &rewrite->gpus[gpu]->charge;
    struct log_charge body = {rewrite->time, charge->real};
    if (charge->written != charge->real)
        PUT(rewrite, LOG_CHARGE, gpu, body);
    charge->written = charge->real;
}

static void put_span(struct rewrite *rewrite, unsigned gpu)
{
    struct log_span *span = &rewrite->gpus[gpu]->span;
    span->time = rewrite->time;
    memcpy(span->highs, rewrite->plan->gpus[gpu]->highs[rewrite->span], sizeof span->highs);
    PUT(rewrite, LOG_SPAN, gpu, *span);
    *span = (struct log_span){.start = span->time, .freed_unseen = span->freed_unseen};
}

static void pass_time(struct rewrite *rewrite, uint64_t time)
{
    const struct plan *plan = rewrite->plan;
    time = min_u64(max_u64(time, rewrite->time), plan->until);
    for (; rewrite->span < plan_span_of(plan, time); rewrite->span++) {
        uint64_t next = (plan->start >> plan->span_shift) + rewrite->span + 1;
        rewrite->time = (next << plan->span_shift) - 1;
        for (unsigned gpu = 0; gpu < LOG_GPU_MAX; gpu++)
            if (rewrite->gpus[gpu])
                put_span(rewrite, gpu);
    }
    rewrite->time = time;
}

/* Sites whose stacks are not kept are counted together, as having none. */
static void add_to_site(struct rewrite *rewrite, uint16_t gpu, struct log_site more)
{
    more.stack = keep_has_number(&rewrite->plan->keep->frames, more.stack) ? more.stack : 0;
    more.flags &= LOG_FLAG_UNCHARGED | LOG_FLAG_ESTIMATE;
    uint64_t key =
        (uint64_t)more.stack << 32 | (unsigned)(gpu << 24 | more.flags << 16 | more.kind);
    struct site *site = table_obtain(&rewrite->sites, key, sizeof *site);
    if (!site) {
        rewrite->error = ENOMEM;
        return;
    }
    more.allocations += site->body.allocations;
    more.largest = max_u64(more.largest, site->body.largest);
    site->body = more;
    site->gpu = gpu;
}

static void move(struct figure *figure, uint64_t up, uint64_t down, bool is_kept)
{
    figure->real = sub_u64(add_u64(figure->real, up), down);
    if (is_kept)
        figure->written = sub_u64(add_u64(figure->written, up), down);
}

static void on_alloc(struct rewrite *rewrite, uint16_t gpu, const struct log_alloc *body,
                     bool is_kept)
{
    struct gpu_sums *sums = rewrite->gpus[gpu];
    move(&sums->charge, body->charge, 0, is_kept);
    if (body->kind == LOG_KIND_TENSOR)
        sums->span.freed_unseen = 0;
    if (is_kept)
        return;
    sums->span.allocations[log_layer_of(body->kind)]++;
    sums->span.bytes = add_u64(sums->span.bytes, body->size);
    add_to_site(rewrite, gpu,
                (struct log_site){!(body->flags & LOG_FLAG_RESTORED), body->size, body->stack,
                                  body->kind, body->flags});
}

/* Returns whether the record is kept after all. */
static bool on_gauge(struct rewrite *rewrite, uint16_t gpu, struct log_gauge *body, bool is_kept)
{
    uint64_t key = hash_word((uint64_t)gpu << 16 | body->kind, body->id);
    struct gauge *gauge = table_obtain(&rewrite->gauges, key, sizeof *gauge);
    if (!gauge) {
        rewrite->error = ENOMEM;
        return false;
    }
    if (!is_kept && body->size > gauge->size.real && body->kind != LOG_KIND_TENSOR)
        add_to_site(rewrite, gpu, (struct log_site){1, 0, body->stack, body->kind, body->flags});
    if (!is_kept && body->size < gauge->size.written) {
        body->stack = 0;
        is_kept = true;
    }
    struct figure size = {body->size, is_kept ? body->size : gauge->size.written};
    struct figure *charge = &rewrite->gpus[gpu]->charge;
    if (!(body->flags & LOG_FLAG_UNCHARGED))
        *charge = (struct figure){sub_u64(charge->real + size.real, gauge->size.real),
                                  sub_u64(charge->written + size.written, gauge->size.written)};
    gauge->size = size;
    return is_kept;
}

static void add_span(struct log_span *sum, const struct log_span *more)
{
    for (int i = 0; i < LOG_LAYERS; i++)
        sum->allocations[i] += more->allocations[i];
    for (int i = 0; i < LOG_FAILURES; i++)
        sum->failures[i] += more->failures[i];
    sum->bytes = add_u64(sum->bytes, more->bytes);
    sum->worst_overshoot = max_u64(sum->worst_overshoot, more->worst_overshoot);
    sum->freed_unseen = more->freed_unseen;
}

static void drop_failure(struct log_span *span, enum log_type type, const struct log_refusal *body)
{
    span->failures[log_failure_of(type, body)] += !(body->flags & LOG_FLAG_RETRY);
    if (type == LOG_OVERSHOOT)
        span->worst_overshoot = max_u64(span->worst_overshoot, sub_u64(body->charged, body->limit));
}

/* Adds the record to the sums, and returns whether it also goes into the new log. */
static bool sum_and_choose(struct rewrite *rewrite, struct log_head *head, uint64_t index)
{
    const struct plan *plan = rewrite->plan;
    bool is_kept = plan_keeps(plan, index);
    unsigned gpu = log_is_about_gpu(head->type) ? head->gpu : 0;
    struct gpu_sums *sums = rewrite->gpus[gpu];
    const struct plan_gpu *planned = plan->gpus[gpu];
    if (log_is_about_gpu(head->type) && !sums)
        return true;
    switch ((enum log_type)head->type) {
    case LOG_ALLOC:
        on_alloc(rewrite, head->gpu, SCAN_BODY(log_alloc, head), is_kept);
        return is_kept;
    case LOG_FREE:
        move(&sums->charge, 0, SCAN_BODY(log_free, head)->credit, is_kept);
        sums->span.freed_unseen += SCAN_BODY(log_free, head)->credit;
        return is_kept;
    case LOG_GAUGE:
        return on_gauge(rewrite, head->gpu, SCAN_BODY(log_gauge, head), is_kept);
    case LOG_REFUSAL:
    case LOG_OVERSHOOT:
        if (!is_kept)
            drop_failure(&sums->span, head->type, SCAN_BODY(log_refusal, head));
        /* A report counts what was allocated between these two, and after them. */
        if (index == planned->cause || index == planned->instants[INSTANT_LAST_REFUSAL])
            put_span(rewrite, head->gpu);
        return is_kept;
    case LOG_CHARGE:
        sums->charge.real = SCAN_BODY(log_charge, head)->charge;
        return false;
    case LOG_SPAN:
        add_span(&sums->span, SCAN_BODY(log_span, head));
        return false;
    case LOG_SITE:
        add_to_site(rewrite, head->gpu, *SCAN_BODY(log_site, head));
        return false;
    case LOG_TEXT:
        return keep_has_number(&plan->keep->texts, SCAN_BODY(log_text, head)->id);
    case LOG_NATIVE_FRAME:
    case LOG_PYTHON_FRAME:
    case LOG_OP_FRAME:
        return keep_has_number(&plan->keep->frames, *(uint32_t *)(head + 1));
    case LOG_MARK:
    case LOG_HOST:
    case LOG_HOST_TOTAL:
        return is_kept;
    case LOG_WALK:
    case LOG_HOLDER:
        return index >= plan->last_walk;
    case LOG_COARSE:
        return false;
    case PLAN_COPIED_TYPES:
        break;
    }
    return true;
}

/* Makes the charge exact on each GPU that has an instant at `index`, and finds the next. */
static void meet_instant(struct rewrite *rewrite, uint64_t index)
{
    rewrite->next_instant = UINT64_MAX;
    for (unsigned gpu = 0; gpu < LOG_GPU_MAX; gpu++) {
        const struct plan_gpu *planned = rewrite->plan->gpus[gpu];
        for (int i = 0; planned && i < INSTANT_COUNT; i++) {
            if (planned->instants[i] == index && rewrite->gpus[gpu])
                put_charge(rewrite, gpu);
            if (planned->instants[i] > index)
                rewrite->next_instant = min_u64(rewrite->next_instant, planned->instants[i]);
        }
    }
}

static void put_totals(struct rewrite *rewrite)
{
    for (unsigned gpu = 0; gpu < LOG_GPU_MAX; gpu++) {
        if (rewrite->gpus[gpu]) {
            put_charge(rewrite, gpu);
            put_span(rewrite, gpu);
        }
    }
    TABLE_EACH(struct site, site, &rewrite->sites)
        PUT(rewrite, LOG_SITE, site->gpu, site->body);
}

static void thin(struct rewrite *rewrite, struct log_head *head, uint64_t index)
{
    if (log_has_time(head->type)) {
        pass_time(rewrite, *(uint64_t *)(head + 1));
        *(uint64_t *)(head + 1) = rewrite->time;
    }
    bool is_instant = index == rewrite->next_instant;
    if (is_instant)
        meet_instant(rewrite, index);
    struct gpu_sums *sums = log_is_about_gpu(head->type) ? rewrite->gpus[head->gpu] : NULL;
    if (sum_and_choose(rewrite, head, index))
        put(rewrite, *head, head + 1);
    if (sums && sums->charge.written > sums->charge.real)
        put_charge(rewrite, head->gpu);
    if (head->type == LOG_GPU && !sums && rewrite->plan->gpus[head->gpu]) {
        if ((rewrite->gpus[head->gpu] = calloc(1, sizeof *sums)))
            rewrite->gpus[head->gpu]->span.start = rewrite->time;
        else
            rewrite->error = ENOMEM;
    }
    if (is_instant)
        meet_instant(rewrite, index);
    if (index == rewrite->plan->count)
        put_totals(rewrite);
}

static bool visit(void *context, struct log_head *head, struct scan_position position)
{
    struct rewrite *rewrite = context;
    if (position.index <= rewrite->plan->count)
        thin(rewrite, head, position.index);
    else
        put(rewrite, *head, head + 1);
    if (rewrite->error)
        errno = rewrite->error;
    return !rewrite->error;
}

bool rewrite_log(const struct plan *plan, struct scan *scan, struct log_file *out,
                 uint64_t max_size)
{
    struct rewrite rewrite = {.plan = plan, .out = out, .max_size = max_size, .time = plan->start};
    struct log_coarse coarse = {plan->until, min_u64(plan->step, PLAN_STEP_MAX)};
    PUT(&rewrite, LOG_COARSE, LOG_GPU_NONE, coarse);
    meet_instant(&rewrite, 0);
    int error = scan_forward(scan, visit, &rewrite) ? 0 : errno;
    table_clear(&rewrite.gauges);
    table_clear(&rewrite.sites);
    for (int gpu = 0; gpu < LOG_GPU_MAX; gpu++)
        free(rewrite.gpus[gpu]);
    errno = error;
    return !error;
}
