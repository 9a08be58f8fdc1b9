#include "replay/phrase.h"
#include "views/page/parts.h"
#include "views/report_words.h"

enum {
    MEMBERS_MAX = 512,
    MEMBERS_PER_STRETCH = 16, /* below this detail, processes go too */
    BURSTS_MAX = 256,
    NAME_SIZE = 160,
    SENTENCE_SIZE = 600,
};

struct drawing {
    const struct diagnosis *diagnosis;
    const struct job *job;
    const struct timeline *timeline;
    const struct selection *selection;
    size_t resolution;
    bool is_thinned;
};

static json_t *time_json(const struct job *job, uint64_t time)
{
    return json_size(sub_u64(time, job->start));
}

static json_t *series_json(struct drawing *drawing, const struct series *series)
{
    drawing->is_thinned |= series->is_thinned || series->stretches.count > drawing->resolution;
    struct points points = series_points(series, drawing->resolution);
    json_t *out = json_array();
    LIST_EACH(point, points.list) {
        json_array_append_new(out, json_size(min_u64(point->time, INT64_MAX)));
        json_array_append_new(out, json_size(min_u64(point->bytes, INT64_MAX)));
    }
    free(points.list.items);
    return out;
}

/* `track` is null for a card whose series are those of its only usage. */
static json_t *layers_json(struct drawing *drawing, const struct peak *peaks,
                           const struct gpu_track *track)
{
    json_t *out = json_array();
    for (enum layer_id layer = 0; layer < LAYER_COUNT; layer++)
        json_array_append_new(
            out, json_pack("{so so so so}", "peak", json_size(peaks[layer].bytes), "peakTime",
                           time_json(drawing->job, peaks[layer].time), "peakMark",
                           markup_json(peaks[layer].label, NAME_SIZE), "points",
                           track ? series_json(drawing, &track->layers[layer]) : json_null()));
    return out;
}

static json_t *limits_json(const uint64_t limits[3], uint32_t observed)
{
    json_t *out = json_array();
    for (enum log_scope scope = 0; scope < LOG_SCOPE_CARD; scope++)
        if (limits[scope] != LOG_NO_LIMIT)
            json_array_append_new(out, json_pack("{so so sb}", "scope", json_scope(scope), "bytes",
                                                 json_size(limits[scope]), "isObserved",
                                                 observed >> scope & 1));
    return out;
}

static json_t *refusal_json(const struct job *job, const struct refusal *refusal)
{
    if (!refusal->time)
        return json_null();
    return json_pack("{so so}", "time", time_json(job, refusal->time), "text",
                     markup_json(words_refusal(refusal), SENTENCE_SIZE));
}

static json_t *bursts_json(const struct drawing *drawing, const struct usage *usage)
{
    struct bursts bursts = bursts_thinned(&timeline_of_usage(drawing->timeline, usage)->refusals,
                                          min_u64(drawing->resolution / 4, BURSTS_MAX));
    json_t *out = json_array();
    LIST_EACH(burst, bursts.list) {
        const struct stack *stack =
            stack_tree_resolve(&usage->process->stacks, burst->record.stack);
        json_array_append_new(
            out,
            json_pack("{si so so so so so sb so}", "process",
                      selection_index(drawing->selection, usage->process), "poolLimit",
                      json_size(burst->record.scope == LOG_SCOPE_POOL ? burst->record.limit
                                                                      : LOG_UNKNOWN),
                      "time", json_size(burst->time), "count", json_size(burst->count), "requested",
                      json_size(burst->record.requested), "scope", json_scope(burst->record.scope),
                      "isObserved", burst->record.flags & LOG_FLAG_OBSERVED, "origin",
                      markup_json(phrase_origin(stack, usage->process), NAME_SIZE)));
    }
    free(bursts.list.items);
    return out;
}

static json_t *usage_json(struct drawing *drawing, const struct usage *usage)
{
    return json_pack(
        "{si si so so so so so}", "gpu", selection_index(drawing->selection, usage->card),
        "process", selection_index(drawing->selection, usage->process), "limits",
        limits_json(usage->limits, usage->observed), "layers",
        layers_json(drawing, usage->layers, timeline_of_usage(drawing->timeline, usage)), "refusal",
        refusal_json(drawing->job, &usage->last_refusal), "bursts", bursts_json(drawing, usage),
        "coarseUntil", time_json(drawing->job, usage->process->coarse_until));
}

static json_t *card_json(struct drawing *drawing, const struct card *card)
{
    uint64_t coarse_until = 0;
    LIST_EACH(usage, card->usages)
        coarse_until = max_u64(coarse_until, (*usage)->process->coarse_until);
    const struct gpu_track *track =
        card->usages.count > 1 ? timeline_of_card(drawing->timeline, card) : NULL;
    return json_pack("{so so so so so so so}", "label", markup_json(card->label, NAME_SIZE),
                     "total", json_size(card->total), "processCount", json_size(card->usages.count),
                     "limits", limits_json(card->limits, card->observed), "layers",
                     layers_json(drawing, card->layers, track), "refusal",
                     refusal_json(drawing->job, &card->last_refusal), "coarseUntil",
                     time_json(drawing->job, coarse_until));
}

static json_t *member_json(struct drawing *drawing, const struct member *member)
{
    const struct process *process = member->process;
    const struct task_track *track = timeline_of_task(drawing->timeline, member->task);
    return json_pack(
        "{so so so so so so so so}", "rank",
        process && process->ranks.rank != LOG_NO_RANK ? json_size(process->ranks.rank)
                                                      : json_null(),
        "pid", json_size(process ? process->reader.header.pid : member->task->last.pid), "host",
        markup_json(process ? process->reader.header.host : member->task->host, NAME_SIZE),
        "command",
        markup_json(process ? phrase_command(process) : member->task->last.name, NAME_SIZE),
        "ending", json_ending(process ? process->ending : ENDING_UNRECORDED), "end",
        time_json(drawing->job, member->end), "virtual", series_json(drawing, &track->virtual_size),
        "resident", series_json(drawing, &track->resident));
}

static json_t *host_json(struct drawing *drawing)
{
    const struct total_track *total = drawing->selection->total;
    const struct host_memory *host = &drawing->job->host;
    return json_pack("{so so so so so}", "request",
                     markup_json(drawing->diagnosis->host_request.bytes
                                     ? words_host_request(drawing->diagnosis)
                                     : "",
                                 SENTENCE_SIZE),
                     "used", total ? series_json(drawing, &total->used) : json_array(), "pid",
                     json_size(total ? total->writer->reader.header.pid : 0), "samplers",
                     json_size(table_count(&drawing->timeline->totals)), "limit",
                     host->limit ? json_size(host->limit) : json_null());
}

static json_t *tracks_json(struct drawing *drawing, const struct report_options *options)
{
    const struct job *job = drawing->job;
    const struct selection *selection = drawing->selection;
    json_t *gpus = json_array();
    json_t *usages = json_array();
    json_t *processes = json_array();
    LIST_EACH(card, selection->cards)
        json_array_append_new(gpus, card_json(drawing, *card));
    LIST_EACH(usage, selection->usages)
        json_array_append_new(usages, usage_json(drawing, *usage));
    LIST_EACH(member, selection->members)
        json_array_append_new(processes, member_json(drawing, member));
    json_t *host = host_json(drawing);
    return json_pack("{so so so so sb so so so so so so so sb}", "duration",
                     time_json(job, job->end), "ending", json_ending(job->ending), "at",
                     json_moment(options->at), "chosenTime", json_size(job->chosen_time),
                     "showsStacks", options->shows_stacks, "gpus", gpus, "usages", usages,
                     "processes", processes, "host", host, "gpuCount", json_size(job->cards.count),
                     "usageCount", json_size(selection->usages_in_job), "processCount",
                     json_size(selection->members_in_job), "isThinned", drawing->is_thinned);
}

/* At the least detail there are 16 processes of two stretches, which fit whatever they hold. */
json_t *page_tracks(const struct diagnosis *diagnosis, const struct timeline *timeline,
                    const struct report_options *options, struct selection *selection, size_t room)
{
    for (size_t resolution = timeline->resolution;;) {
        selection_choose(selection, diagnosis, timeline,
                         min_u64(resolution * MEMBERS_PER_STRETCH, MEMBERS_MAX));
        json_t *out = must(tracks_json(
            &(struct drawing){diagnosis, diagnosis->job, timeline, selection, resolution, false},
            options));
        if (markup_size(out) <= room || resolution == 1)
            return out;
        json_decref(out);
        selection_clear(selection);
        resolution /= 2;
    }
}

static json_t *marks_json(const struct job *job, const struct selection *selection, size_t stride)
{
    json_t *list = json_array();
    for (size_t i = 0; i < job->marks.count; i += stride) {
        const struct mark *mark = &job->marks.items[i];
        json_array_append_new(list, json_pack("[o i o]", time_json(job, mark->time),
                                              selection_index(selection, mark->process),
                                              markup_json(mark->label, NAME_SIZE)));
    }
    return json_pack("{so so}", "count", json_size(job->marks.count), "list", list);
}

/* Every n-th mark is kept. An odd n keeps some of each rank, where ranks take turns to mark. */
json_t *page_marks(const struct job *job, const struct selection *selection, size_t room)
{
    for (size_t stride = 1;;) {
        json_t *out = must(marks_json(job, selection, stride));
        size_t size = markup_size(out);
        if (size <= room)
            return out;
        json_decref(out);
        stride = (stride * size / room + 1) | 1;
    }
}
