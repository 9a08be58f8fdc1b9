#include "diagnosis/rules.h"

/* In the order in which findings are shown. A rule has one of the two forms. */
static const struct rule {
    struct finding (*on_job)(const struct job *job);
    struct finding (*on_usage)(const struct usage *usage);
} rules[] = {
    {.on_job = find_host_limit},
    {.on_usage = find_failure},
    {.on_usage = find_growth},
    {.on_usage = find_idle_pool},
    {.on_usage = find_dominant_allocation},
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

static void apply(struct diagnosis *diagnosis, const struct rule *rule)
{
    if (rule->on_job) {
        add(diagnosis, rule->on_job(diagnosis->job), NULL);
        return;
    }
    LIST_EACH(card, diagnosis->job->cards)
        LIST_EACH(usage, (*card)->usages)
            add(diagnosis, rule->on_usage(*usage), *usage);
}

static void group_findings(struct diagnosis *diagnosis)
{
    struct known_group {
        struct entry entry;
        size_t index;
    };
    struct table known_groups = {0};
    bool has_news = diagnosis->findings.count > 1 || diagnosis->job->ending != ENDING_EXITED;
    LIST_EACH(finding, diagnosis->findings) {
        if (finding->is_routine && has_news) {
            diagnosis->footnote = finding;
            continue;
        }
        bool is_new;
        struct known_group *known =
            alloc_entry(&known_groups, hash_text(stack_place_key(finding->stack), finding->kind),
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
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        apply(diagnosis, &rules[i]);
    group_findings(diagnosis);
    diagnosis->outcome = outcome_of(diagnosis);
    diagnosis->request = find_request(job);
    return diagnosis;
}
