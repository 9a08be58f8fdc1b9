/* CSV with a row for each site. Columns may be added at the end, never changed. */
#include "replay/phrase.h"
#include "views/csv.h"
#include "views/export/export.h"
#include "views/json.h"

enum {
    CALLERS_MAX = 32
};

/* The user's own frames outside the row's line, from the root. */
static json_t *callers_json(const struct stack *stack, const struct process *process)
{
    char *text = alloc_text("%s", "");
    unsigned count = 0;
    LIST_EACH(frame, stack->frames.list) {
        if (!frame->is_user || frame <= stack->place || count++ > CALLERS_MAX)
            continue;
        char *name =
            count > CALLERS_MAX ? alloc_text("...") : (char *)phrase_location(frame, process);
        char *longer = alloc_text("%s%s%s", name, *text ? " > " : "", text);
        free(name);
        free(text);
        text = longer;
    }
    json_t *value = json_text(text);
    free(text);
    return value;
}

static json_t *row_json(const struct site *site, enum moment at)
{
    const struct process *process = site->usage->process;
    const struct stack *stack = site->stack;
    struct frame place = stack->place ? *stack->place : (struct frame){0};
    return json_pack(
        "{so so so so so sb so so so so so so so so so so so}", "host",
        json_text(process->reader.header.host), "pid", json_size(process->reader.header.pid), "gpu",
        json_text(site->usage->card->label), "layer", json_layer(site->layer), "kind",
        json_kind(site->kind), "charged", site->layer == LAYER_DRIVER && !site->is_uncharged,
        "file", json_text(place.file ? place.file : place.module), "line",
        place.line ? json_size(place.line) : json_null(), "function", json_text(place.function),
        "op", json_text(stack->op), "shape", json_text(stack->shape), "bytes_at",
        json_size(site_bytes_at(site, at)), "bytes_at_peak",
        json_size(site_bytes_at(site, MOMENT_OWN_PEAK)), "bytes_at_end",
        json_size(site_bytes_at(site, MOMENT_END)), "allocations", json_size(site->allocations),
        "largest_block", site->largest ? json_size(site->largest) : json_null(), "callers",
        callers_json(stack, process));
}

static void put_heading(void)
{
    static struct process process;
    static struct card card;
    static struct usage usage = {.process = &process, .card = &card};
    static const struct stack stack;
    csv_heading(row_json(&(struct site){.usage = &usage, .stack = &stack}, MOMENT_END));
}

struct sized_site {
    const struct site *site;
    uint64_t size;
};

static int largest_first(const void *left, const void *right)
{
    const struct sized_site *a = left;
    const struct sized_site *b = right;
    int order = ORDER(b->size, a->size);
    order = order ? order : ORDER(a->site->usage->process->start, b->site->usage->process->start);
    return order ? order : ORDER(a->site->stack_id, b->site->stack_id);
}

void export_csv(const struct job *job, enum layer_id layer, enum moment at)
{
    LIST(struct sized_site) sites = {0};
    LIST_EACH(process, job->processes)
        TABLE_EACH(struct site, site, &(*process)->sites)
            if (site->layer == layer)
                LIST_ADD(sites, (struct sized_site){site, site_bytes_at(site, at)});
    LIST_SORT(sites, largest_first);
    put_heading();
    LIST_EACH(each, sites)
        csv_row(row_json(each->site, at));
    free(sites.items);
}
