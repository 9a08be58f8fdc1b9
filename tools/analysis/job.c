#include "analysis/job.h"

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

static uint64_t marks_of(const struct card *card, const struct usage *usage, enum layer_id layer,
                         enum moment moment)
{
    switch (moment) {
    case MOMENT_OWN_PEAK:
        return usage ? usage->layers[layer].marks : 0;
    case MOMENT_PEAK:
        return card->layers[layer].marks;
    case MOMENT_REFUSAL:
        return card->refusal_marks;
    case MOMENT_TIME:
        return card->usages.items[0]->process->job->time_marks;
    default:
        return usage && usage->process->is_gone;
    }
}

void level_set(struct level *level, const struct card *card, const struct usage *usage,
               enum layer_id layer, uint64_t value)
{
    for (enum moment moment = 0; moment < MOMENT_COUNT; moment++) {
        uint64_t marks = marks_of(card, usage, layer, moment);
        if (level->seen[moment] != marks) {
            level->seen[moment] = marks;
            level->saved[moment] = level->now;
        }
    }
    level->now = value;
}

static uint64_t level_at(const struct level *level, uint64_t marks, enum moment moment)
{
    bool is_unmarked_end = !marks && moment == MOMENT_END;
    return level->seen[moment] == marks && !is_unmarked_end ? level->saved[moment] : level->now;
}

uint64_t site_bytes_at(const struct site *site, enum moment moment)
{
    return level_at(&site->bytes, marks_of(site->usage->card, site->usage, site->layer, moment),
                    moment);
}

uint64_t site_blocks_at(const struct site *site, enum moment moment)
{
    return level_at(&site->blocks, marks_of(site->usage->card, site->usage, site->layer, moment),
                    moment);
}

uint64_t card_bytes_at(const struct card *card, enum layer_id layer, enum moment moment)
{
    return level_at(&card->levels[layer], marks_of(card, NULL, layer, moment), moment);
}

static uint64_t holder_key(const struct site *site)
{
    const struct frame *place = site->kind == LOG_KIND_OVERHEAD ? NULL : site->stack->place;
    uint64_t key = hash_word(site->kind, site->is_uncharged);
    if (!place)
        return key;
    if (place->file)
        return hash_text(hash_word(key, place->line), place->file);
    return hash_text(hash_word(key, place->address), place->module);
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
    if (is_new || bytes > site_bytes_at(holder->site, moment))
        holder->site = site;
    holder->bytes = add_u64(holder->bytes, bytes);
    holder->blocks += site_blocks_at(site, moment);
    holder->processes += holder->last_process != site->usage->process;
    holder->last_process = site->usage->process;
}

struct holders card_holders(const struct card *card, enum layer_id layer, enum moment moment)
{
    struct table table = {0};
    LIST_EACH(usage, card->usages)
        TABLE_EACH(struct site, site, &(*usage)->process->sites)
            if (site->usage == *usage && site->layer == layer)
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
