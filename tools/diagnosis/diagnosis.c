#include "diagnosis/explain.h"
#include "diagnosis/rules.h"

enum {
    CARD_GROUPS_COMPARED = 64
};

/* In the order in which findings are shown. A rule has one of the two forms. */
static const struct rule {
    struct finding (*on_job)(const struct job *job);
    usage_rule *on_usage;
} rules[] = {
    {.on_job = find_host_limit},    {.on_usage = find_failure},
    {.on_usage = find_caught},      {.on_usage = find_growth},
    {.on_usage = find_idle_pool},   {.on_usage = find_dominant_allocation},
    {.on_job = find_address_space},
};

static void add(struct diagnosis *diagnosis, struct finding finding, const struct usage *usage)
{
    static const struct stack no_stack;
    if (!finding.kind)
        return;
    finding.stack = finding.stack ? finding.stack : &no_stack;
    if (usage) {
        finding.usage = usage;
        finding.pid = usage->process->reader.header.pid;
        finding.is_fatal = usage->has_failed;
    }
    LIST_ADD(diagnosis->findings, finding);
}

static bool is_like(const struct verdict *a, const struct verdict *b)
{
    return a->cause && a->cause == b->cause && frame_line_key(a->place) == frame_line_key(b->place);
}

/* Returns the verdict at `*next` and moves that on, if it is the one on `usage`. Most usages have
 * none, and get an empty one. */
static const struct verdict *take_verdict(const struct diagnosis *diagnosis, size_t *next,
                                          const struct usage *usage)
{
    static const struct verdict none;
    if (*next == diagnosis->verdicts.count)
        return &none;
    const struct verdict *verdict = &diagnosis->verdicts.items[*next];
    if ((verdict->failed ? verdict->failed : verdict->usage) != usage)
        return &none;
    ++*next;
    return verdict;
}

static void apply(struct diagnosis *diagnosis, const struct rule *rule)
{
    if (rule->on_job) {
        struct finding finding = rule->on_job(diagnosis->job);
        finding.is_in_verdict = finding.is_fatal && diagnosis->verdict.cause == CAUSE_HOST_MEMORY;
        add(diagnosis, finding, NULL);
        return;
    }
    size_t next = 0;
    LIST_EACH(card, diagnosis->job->cards) {
        LIST_EACH(usage, (*card)->usages) {
            const struct verdict *verdict = take_verdict(diagnosis, &next, *usage);
            struct finding finding = rule->on_usage(*usage, verdict);
            finding.is_in_verdict = is_like(verdict, &diagnosis->verdict) ||
                                    (diagnosis->verdict.cause && !verdict->cause);
            add(diagnosis, finding, *usage);
        }
    }
}

/* Whether `a` is a better verdict for the whole job than `b`. A certain failure comes before a
 * guessed one. Otherwise the first failure wins, since later ones often follow from it. With no
 * failure, the largest waste wins. */
static bool comes_before(const struct verdict *a, const struct verdict *b)
{
    if (a->failed && b->failed && a->failed->is_failure_guessed != b->failed->is_failure_guessed)
        return b->failed->is_failure_guessed;
    if (a->failed && b->failed)
        return a->failed->last_refusal.time < b->failed->last_refusal.time;
    return a->cause && !b->failed && (a->failed || a->bytes > b->bytes);
}

static void give_verdicts(struct diagnosis *diagnosis)
{
    LIST_EACH(card, diagnosis->job->cards) {
        LIST_EACH(usage, (*card)->usages) {
            struct verdict verdict =
                (*usage)->has_failed ? verdict_on_failure(*usage) : verdict_on_peak(*usage);
            if (verdict.failed || verdict.cause)
                LIST_ADD(diagnosis->verdicts, verdict);
        }
    }
    LIST_EACH(verdict, diagnosis->verdicts) {
        if (verdict->cause)
            explain_verdict(verdict);
        if (comes_before(verdict, &diagnosis->verdict))
            diagnosis->verdict = *verdict;
    }
    struct finding host = find_host_limit(diagnosis->job);
    if (host.is_fatal && !diagnosis->verdict.failed)
        diagnosis->verdict =
            (struct verdict){CAUSE_HOST_MEMORY, .pid = host.pid,
                             .headline = "The job ran out of host memory, not GPU memory.",
                             .evidence = host.text, .advice = host.advice};
    LIST_EACH(verdict, diagnosis->verdicts)
        diagnosis->alike +=
            is_like(verdict, &diagnosis->verdict) && verdict->usage != diagnosis->verdict.usage;
}

/* Finds workers that ended with no record while the job itself exited. An old log, which has no
 * `visible`, does not record a call of _exit either, so for those the sentence allows for that. */
static const char *find_abrupt(const struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->job;
    const struct process *first = NULL;
    unsigned count = 0;
    LIST_EACH(each, job->processes) {
        const struct process *process = *each;
        if (process->ending == ENDING_UNRECORDED && !process->log_stopped &&
            process->reader.state == READER_WHOLE) {
            first = !first || process->last < first->last ? process : first;
            count++;
        }
    }
    if (!first || job->was_stopped || job->ending != ENDING_EXITED ||
        diagnosis->outcome >= OUTCOME_OUT_OF_MEMORY)
        return NULL;
    return alloc_text(
        "A worker, %s%s, ended abruptly, as when a signal kills it%s. Its last event came after "
        "%s.",
        phrase_process(first), count > 1 ? alloc_text(" (and %u more)", count - 1) : "",
        first->visible ? "" : " or it calls _exit", phrase_duration(first->last - job->start));
}

static bool is_near(uint64_t a, uint64_t b)
{
    return max_u64(a, b) - min_u64(a, b) <= max_u64(a, b) / 50;
}

static bool reads_the_same(const struct card *a, const struct card *b)
{
    return a->usages.count == b->usages.count && a->layers[LAYER_DRIVER].bytes &&
           a->usages.items[0]->has_failed == b->usages.items[0]->has_failed &&
           a->usages.items[0]->process != b->usages.items[0]->process &&
           !a->refusals == !b->refusals && memcmp(a->limits, b->limits, sizeof a->limits) == 0 &&
           is_near(a->layers[LAYER_DRIVER].bytes, b->layers[LAYER_DRIVER].bytes) &&
           is_near(a->layers[LAYER_TENSOR].bytes, b->layers[LAYER_TENSOR].bytes);
}

static void add_card(struct diagnosis *diagnosis, const struct card *card)
{
    for (size_t i = 0; i < min_u64(diagnosis->cards.count, CARD_GROUPS_COMPARED); i++) {
        if (reads_the_same(diagnosis->cards.items[i].card, card)) {
            LIST_ADD(diagnosis->cards.items[i].alike, card);
            return;
        }
    }
    LIST_ADD(diagnosis->cards, (struct card_group){.card = card});
}

static void group_cards(struct diagnosis *diagnosis)
{
    const struct card *lead = diagnosis->verdict.usage ? diagnosis->verdict.usage->card : NULL;
    if (lead)
        add_card(diagnosis, lead);
    LIST_EACH(card, diagnosis->job->cards)
        if (*card != lead)
            add_card(diagnosis, *card);
}

static void group_findings(struct diagnosis *diagnosis)
{
    struct known_group {
        struct entry entry;
        size_t index;
    };
    struct table known_groups = {0};
    LIST_EACH(finding, diagnosis->findings) {
        if (finding->is_routine)
            diagnosis->routine = finding;
        if (finding->is_routine || finding->is_in_verdict)
            continue;
        bool is_new;
        struct known_group *known = alloc_entry(
            &known_groups, hash_text(frame_line_key(finding->stack->place), finding->kind),
            sizeof *known, &is_new);
        if (is_new) {
            known->index = diagnosis->groups.count;
            LIST_ADD(diagnosis->groups, (struct finding_group){finding, 0});
        } else {
            diagnosis->groups.items[known->index].others++;
        }
    }
    table_clear(&known_groups);
}

static enum job_outcome outcome_of(const struct diagnosis *diagnosis)
{
    LIST_EACH(finding, diagnosis->findings)
        if (finding->is_fatal)
            return finding->usage ? OUTCOME_OUT_OF_MEMORY : OUTCOME_HOST_MEMORY;
    switch (diagnosis->job->ending) {
    case ENDING_RUNNING:
        return OUTCOME_RUNNING;
    case ENDING_SIGNALLED:
        return OUTCOME_KILLED;
    case ENDING_EXITED:
        return job_has_failed(diagnosis->job) ? OUTCOME_FAILED : OUTCOME_FINISHED;
    default:
        return OUTCOME_UNKNOWN;
    }
}

const struct diagnosis *diagnose(const struct job *job)
{
    struct diagnosis *diagnosis = alloc_zeroed(sizeof *diagnosis);
    diagnosis->job = job;
    give_verdicts(diagnosis);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        apply(diagnosis, &rules[i]);
    group_findings(diagnosis);
    group_cards(diagnosis);
    diagnosis->outcome = outcome_of(diagnosis);
    diagnosis->abrupt = find_abrupt(diagnosis);
    diagnosis->request = find_request(diagnosis);
    diagnosis->with_fix = find_size_with_fix(diagnosis);
    diagnosis->host_request = find_host_request(job, diagnosis->verdict.to_host);
    diagnosis->predict_command = find_predict_command(diagnosis);
    return diagnosis;
}
