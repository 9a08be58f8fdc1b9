/* The size to request next time: for the whole job, on its fullest GPU. */
#include "diagnosis/rules.h"

#define STEP (256 * MIB)
/* A framework that takes its pool at once leaves part of the free memory out of it. If more than
 * this is left, other jobs' memory is the reason. */
#define HELD_BACK_MAX (2 * GIB)

static uint64_t with_headroom(uint64_t bytes, unsigned percent)
{
    return round_up(add_u64(bytes, bytes / 100 * percent), STEP);
}

static struct request after_failure(const struct usage *usage)
{
    const struct refusal *refusal = &usage->last_refusal;
    struct shortage shortage = usage_shortage(usage);
    uint64_t wanted = max_u64(refusal->record.requested, refusal->record.needed);
    if (refusal->has_cause && !usage->framework->takes_pool_at_once)
        wanted = max_u64(wanted, refusal->cause.needed);
    if (refusal->record.scope == LOG_SCOPE_POOL && refusal->record.limit != LOG_UNKNOWN &&
        !refusal->has_cause &&
        usage_capacity(usage) - min_u64(usage_capacity(usage), refusal->job_charged) <=
            HELD_BACK_MAX) {
        uint64_t missing = max_u64(shortage.bytes, 1);
        return (struct request){round_up(add_u64(usage_capacity(usage), missing), STEP), true,
                                alloc_text("the %s that it had, and the %s that its pool lacked",
                                           SIZE_TEXT(usage_capacity(usage)),
                                           SIZE_TEXT(shortage.bytes))};
    }
    uint64_t held = sub_u64(refusal->job_charged, shortage.idle);
    return (struct request){
        round_up(max_u64(add_u64(held, wanted), usage->card->layers[LAYER_DRIVER].bytes), STEP),
        true,
        alloc_text("the %s held when memory ran out, and the %s then asked for", SIZE_TEXT(held),
                   SIZE_TEXT(wanted))};
}

static struct request without_idle_pools(const struct card *card)
{
    uint64_t tensors = 0;
    uint64_t rest = 0;
    uint64_t held_back = 0;
    const char *framework = NULL;
    LIST_EACH(each, card->usages) {
        const struct usage *usage = *each;
        uint64_t peak = usage->layers[LAYER_DRIVER].bytes;
        tensors += usage_pool_is_idle(usage) ? usage->layers[LAYER_TENSOR].bytes : 0;
        rest += sub_u64(peak, usage_pool_is_idle(usage) ? usage->pool_peak : 0);
        if (usage_preallocates(usage)) {
            framework = usage->framework->name;
            held_back =
                max_u64(held_back, min_u64(sub_u64(usage_capacity(usage), peak), HELD_BACK_MAX));
        }
    }
    return (struct request){
        round_up(tensors + tensors / 4 + rest + held_back, STEP), false,
        alloc_text("the %s of tensors with 25%% to spare, %s%s outside the pool%s",
                   SIZE_TEXT(tensors), held_back ? "" : "and ", SIZE_TEXT(rest),
                   held_back ? alloc_text(", and the %s that %s leaves unused",
                                          SIZE_TEXT(held_back), framework)
                             : "")};
}

static const char *why_unfinished(const struct job *job, const struct card *card)
{
    LIST_EACH(usage, card->usages)
        if ((*usage)->process->log_stopped || (*usage)->process->reader.state != READER_WHOLE)
            return "its log is incomplete";
    if (job->ending == ENDING_EXITED && !(job->has_status && job->status))
        return NULL;
    LIST_EACH(usage, card->usages)
        if (find_growth(*usage).kind)
            return "it was still growing";
    return job->ending == ENDING_RUNNING ? "it is still running" : "it did not finish";
}

static struct request request_for(const struct job *job, const struct card *card)
{
    uint64_t peak = card->layers[LAYER_DRIVER].bytes;
    struct request request = {with_headroom(peak, 10), false,
                              alloc_text("the peak of %s with 10%% to spare", SIZE_TEXT(peak))};
    struct request worst = {0};
    bool is_idle = false;
    LIST_EACH(each, card->usages) {
        const struct usage *usage = *each;
        struct request failed = usage->has_failed ? after_failure(usage) : worst;
        worst = failed.bytes > worst.bytes ? failed : worst;
        is_idle |= usage_pool_is_idle(usage);
        if (usage_is_opaque(usage))
            request.basis = alloc_text("the peak of %s with 10%% to spare, though some of that may "
                                       "have been an idle pool",
                                       SIZE_TEXT(peak));
    }
    if (worst.bytes) {
        worst.basis = alloc_text("%s; it may need more further on", worst.basis);
        return worst;
    }
    struct request lean = is_idle ? without_idle_pools(card) : request;
    request = lean.bytes < request.bytes ? lean : request;
    const char *unfinished = why_unfinished(job, card);
    if (unfinished)
        request =
            (struct request){request.bytes, true, alloc_text("%s; %s", request.basis, unfinished)};
    return request;
}

struct request find_request(const struct job *job)
{
    struct request largest = {0};
    bool is_lower_bound = false;
    LIST_EACH(card, job->cards) {
        struct request request = request_for(job, *card);
        is_lower_bound |= request.is_lower_bound;
        if (request.bytes > largest.bytes)
            largest = request;
    }
    largest.is_lower_bound = is_lower_bound;
    return largest;
}
