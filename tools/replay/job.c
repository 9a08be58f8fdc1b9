#include "replay/job.h"

#include "replay/observer.h"

enum {
    NOTES_MAX = 50
};

void job_note(struct job *job, const char *text)
{
    LIST_EACH(note, job->notes)
        if (strcmp(*note, text) == 0)
            return;
    if (job->notes.count < NOTES_MAX)
        LIST_ADD(job->notes, must(strdup(text)));
    else if (job->notes.count == NOTES_MAX)
        LIST_ADD(job->notes, "There are more notes than these.");
}

static uint64_t marks_of(const struct site *site, enum moment moment)
{
    const struct usage *usage = site->usage;
    switch (moment) {
    case MOMENT_OWN_PEAK:
        return usage->layers[site->layer].marks;
    case MOMENT_PEAK:
        return usage->card->layers[site->layer].marks;
    case MOMENT_REFUSAL:
        return usage->card->refusal_marks;
    case MOMENT_OWN_REFUSAL:
        return usage->refusal_marks;
    case MOMENT_TIME:
        return usage->process->job->time_marks;
    default:
        return usage->process->is_gone;
    }
}

__attribute__((noinline)) static void save_marked(struct site *site)
{
    for (enum moment moment = 0; moment < MOMENT_COUNT; moment++) {
        uint64_t marks = marks_of(site, moment);
        if (site->seen[moment] != marks) {
            site->seen[moment] = marks;
            site->saved[moment] = site->now;
        }
    }
}

void site_hold(struct site *site, struct level level)
{
    const struct job *job = site->usage->process->job;
    if (site->all_seen != job->all_marks)
        save_marked(site);
    site->all_seen = job->all_marks;
    trend_note(&site->trend, &site->usage->clocks[site->layer], site->now.bytes, level.bytes);
    struct level before = site->now;
    site->now = level;
    OBSERVE(job, site, site, before);
}

static struct level level_at(const struct site *site, enum moment moment)
{
    uint64_t marks = marks_of(site, moment);
    bool is_unmarked_end = !marks && moment == MOMENT_END;
    return site->seen[moment] == marks && !is_unmarked_end ? site->saved[moment] : site->now;
}

uint64_t site_bytes_at(const struct site *site, enum moment moment)
{
    return level_at(site, moment).bytes;
}

static uint64_t holder_key(const struct site *site)
{
    uint64_t key = hash_word(site->kind, site->is_uncharged);
    if (site->kind == LOG_KIND_OVERHEAD)
        return key;
    key = hash_word(key, stack_place_key(site->stack));
    bool is_named = site->layer == LAYER_TENSOR || !site->stack->place;
    return is_named && site->stack->op ? hash_text(key, site->stack->op) : key;
}

static int largest_first(const void *left, const void *right)
{
    const struct holder *a = left;
    const struct holder *b = right;
    return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes) : ORDER(a->entry.key, b->entry.key);
}

static void gather(struct table *table, const struct site *site, enum moment moment)
{
    uint64_t bytes = site_bytes_at(site, moment);
    if (!bytes)
        return;
    bool is_new;
    struct holder *holder = alloc_entry(table, holder_key(site), sizeof *holder, &is_new);
    const char *shape = is_new ? NULL : holder->site->stack->shape;
    holder->has_many_shapes |=
        !is_new && !(shape && site->stack->shape && strcmp(shape, site->stack->shape) == 0);
    if (is_new || bytes > site_bytes_at(holder->site, moment))
        holder->site = site;
    holder->bytes = add_u64(holder->bytes, bytes);
    holder->blocks += level_at(site, moment).blocks;
    holder->processes += holder->last_process != site->usage->process;
    holder->last_process = site->usage->process;
}

static struct holders holders_of(const struct usage *const *usages, size_t count,
                                 enum layer_id layer, enum moment moment)
{
    struct table table = {0};
    for (size_t i = 0; i < count; i++)
        TABLE_EACH(struct site, site, &usages[i]->process->sites)
            if (site->usage == usages[i] && site->layer == layer)
                gather(&table, site, moment);
    struct holders holders = {0};
    TABLE_EACH(struct holder, holder, &table) {
        LIST_ADD(holders.list, *holder);
        holders.total = add_u64(holders.total, holder->bytes);
    }
    table_clear(&table);
    LIST_SORT(holders.list, largest_first);
    return holders;
}

struct holders card_holders(const struct card *card, enum layer_id layer, enum moment moment)
{
    return holders_of((const struct usage *const *)card->usages.items, card->usages.count, layer,
                      moment);
}

struct holders usage_holders(const struct usage *usage, enum layer_id layer, enum moment moment)
{
    return holders_of(&usage, 1, layer, moment);
}
