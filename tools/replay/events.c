#include "replay/events.h"

#include "core/base/secrets.h"
#include "replay/dropped.h"
#include "replay/holdings.h"
#include "replay/host.h"
#include "replay/refusal.h"
#include "replay/saved.h"

enum {
    MARKS_MAX = 100000
};

static int ascending(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* A killed process cannot log its end. It is known to have ended once another process of the job
 * lists its live peers without it. */
static bool apply_peers(struct usage *usage, const struct record *record)
{
    const struct log_peers *body = (const void *)record->body;
    if (!record_body(record, sizeof *body + body->count * sizeof(uint64_t)))
        return false;
    usage->has_peers = true;
    static uint64_t tokens[LOG_RECORD_MAX / sizeof(uint64_t)];
    memcpy(tokens, body + 1, body->count * sizeof *tokens);
    qsort(tokens, body->count, sizeof *tokens, ascending);
    __typeof__(usage->card->silent) *silent = &usage->card->silent;
    for (size_t i = silent->count; i--;) {
        struct process *other = silent->items[i];
        if (strcmp(other->job_name, usage->process->job_name) == 0 &&
            !bsearch(&other->reader.header.token, tokens, body->count, sizeof *tokens, ascending)) {
            holdings_drop_process(other);
            silent->items[i] = silent->items[--silent->count];
        }
    }
    return true;
}

static struct card *card_for(struct process *process, const struct log_gpu *body, const char *name)
{
    struct job *job = process->job;
    bool is_new;
    struct card *card = alloc_entry(
        &job->cards_by_uuid, hash_bytes(0, body->uuid, sizeof body->uuid), sizeof *card, &is_new);
    if (is_new) {
        card->host = must(strdup(process->reader.header.host));
        card->name = must(strdup(name));
        card->total = body->total;
        memcpy(card->uuid.bytes, body->uuid, sizeof body->uuid);
        LIST_ADD(job->cards, card);
    }
    return card;
}

static bool apply_gpu(struct process *process, const struct record *record)
{
    const struct log_gpu *body = (const void *)record->body;
    const char *name = record_text(record, sizeof *body);
    if (!name || record->gpu >= LOG_GPU_MAX || process->usages[record->gpu])
        return false;
    struct usage *usage = alloc_zeroed(sizeof *usage);
    usage->process = process;
    for (enum log_kind kind = 0; kind < LOG_KIND_COUNT; kind++)
        usage->blocks[kind].is_sparse = true;
    usage->framework = &framework_none;
    usage->card = card_for(process, body, name);
    usage->index = record->gpu;
    usage->ordinal = body->ordinal;
    usage->observed = body->observed;
    memcpy(usage->origins, body->origins, sizeof usage->origins);
    memcpy(usage->limits, body->limits, sizeof usage->limits);
    LIST_ADD(usage->card->usages, usage);
    process->usages[record->gpu] = usage;
    return true;
}

static bool apply_command(struct process *process, const struct record *record)
{
    const struct log_command *body = (const void *)record->body;
    if (process->arguments.count)
        return false;
    char *copy = process->command = memcpy(alloc_zeroed(record->size), record->body, record->size);
    size_t offset = sizeof *body;
    for (uint64_t i = 0; i < body->arguments + (uint64_t)2 && record_text(record, offset); i++) {
        if (i == 2) /* release 0.1.0 wrote secrets as they were */
            secrets_mask(copy + offset, record->size - offset, SECRETS_IN_COMMAND);
        const char *text = copy + offset;
        offset += strlen(text) + 1;
        if (i == 0)
            process->job_name = text;
        else if (i == 1)
            process->folder = text;
        else
            LIST_ADD(process->arguments, text);
    }
    return true;
}

static bool apply_state(struct process *process, const struct log_state *body)
{
    static const enum ending endings[] = {
        [LOG_STATE_RUNNING] = ENDING_UNRECORDED,
        [LOG_STATE_EXITING] = ENDING_EXITED,
        [LOG_STATE_EXEC] = ENDING_EXEC,
        [LOG_STATE_JOB_EXITED] = ENDING_EXITED,
        [LOG_STATE_JOB_SIGNALLED] = ENDING_SIGNALLED,
        [LOG_STATE_EXITED] = ENDING_EXITED,
        [LOG_STATE_JOB_STOPPED] = ENDING_EXITED,
    };
    process->job->was_stopped |= body->code == LOG_STATE_JOB_STOPPED;
    if (body->code < COUNT_OF(endings)) {
        process->ending = endings[body->code];
        process->status = (int)(body->value & 0xff);
        process->has_status = body->code >= LOG_STATE_JOB_EXITED;
    }
    return true;
}

static bool apply_note(struct process *process, const struct record *record)
{
    const struct log_note *body = (const void *)record->body;
    const char *text = record_text(record, sizeof *body);
    if (!text)
        return false;
    if (body->code == LOG_NOTE_ADDRESS_FAILURE)
        process->start_failure = must(strdup(text));
    else if (body->code == LOG_NOTE_CAVEAT)
        LIST_ADD(process->job->prediction.caveats, must(strdup(text)));
    else
        job_note(process->job, "%s", text);
    process->stacks.has_gaps |= body->code == LOG_NOTE_DETAIL_LOST;
    process->job->has_lapsed |= body->code == LOG_NOTE_LIMIT_LAPSED;
    process->has_address_limit |= body->code == LOG_NOTE_ADDRESS_LIMIT;
    process->log_stopped |= body->code == LOG_NOTE_LOG_STOPPED;
    if (body->code == LOG_NOTE_DETAIL_LOST || body->code == LOG_NOTE_LOGS_REMOVED)
        process->job->why_partial = "its log is incomplete";
    if (body->code == LOG_NOTE_TENSORS_STOPPED)
        holdings_drop_tensors(process);
    return true;
}

static bool apply_mark(struct process *process, const char *label)
{
    struct job *job = process->job;
    process->last_mark = label && job->marks.count < MARKS_MAX ? must(strdup(label)) : NULL;
    if (process->last_mark)
        LIST_ADD(job->marks, (struct mark){process->last, process, process->last_mark});
    else if (label)
        job_note(job, "Only the first 100,000 marks are kept.");
    return label != NULL;
}

static bool apply_coarse(struct process *process, const struct log_coarse *body)
{
    process->coarse_until = max_u64(body->until + process->clock_offset, process->start);
    process->uncounted_until = process->coarse_until;
    process->stacks.has_gaps = true;
    return true;
}

static bool apply_fold(struct process *process, const struct log_fold *body)
{
    if (body->until)
        process->coarse_until = max_u64(body->until + process->clock_offset, process->start);
    process->is_in_fold = process->stacks.has_gaps = true;
    return true;
}

static bool apply_rank(struct process *process, const struct record *record)
{
    const char *visible = record_text(record, sizeof process->ranks);
    if (!visible || process->visible)
        return false;
    process->ranks = *(const struct log_rank *)record->body;
    process->visible = must(strdup(visible));
    return true;
}

static bool apply_uncaught(struct process *process, const struct record *record)
{
    const struct log_uncaught *body = (const void *)record->body;
    const char *name = record_text(record, sizeof *body);
    if (!name || process->uncaught)
        return false;
    process->uncaught = must(strndup(name, LOG_TEXT_MAX));
    process->died_of_memory = body->is_out_of_memory;
    return true;
}

static bool apply_prediction(struct prediction *prediction, const struct record *record)
{
    const char *texts[4];
    size_t offset = sizeof prediction->figures;
    for (size_t i = 0; i < COUNT_OF(texts); offset += strlen(texts[i++]) + 1)
        if (!(texts[i] = record_text(record, offset)))
            return false;
    if (prediction->answer)
        return true;
    prediction->figures = *(const struct log_prediction *)record->body;
    prediction->cards = must(strdup(texts[0]));
    prediction->answer = must(strdup(texts[1]));
    prediction->basis = must(strdup(texts[2]));
    prediction->course = must(strdup(texts[3]));
    return true;
}

bool event_apply(struct process *process, const struct record *record)
{
    const void *body = record->body;
    struct usage *usage = record->gpu < LOG_GPU_MAX ? process->usages[record->gpu] : NULL;
    if (!usage && log_is_about_gpu(record->type) && record->type != LOG_GPU)
        return false;
    process->applied++;
    /* With no default, a new row of log_records.def fails the build until it has a case here. */
    switch ((enum log_type)record->type) {
    case LOG_ALLOC:
        return holdings_alloc(usage, body);
    case LOG_FREE:
        return holdings_free(usage, body);
    case LOG_GAUGE:
        return holdings_gauge(usage, body);
    case LOG_REFUSAL:
    case LOG_OVERSHOOT:
        return refusal_apply(usage, record->type, body);
    case LOG_PEERS:
        return usage && apply_peers(usage, record);
    case LOG_SPAN:
        return dropped_span(usage, body);
    case LOG_CHARGE:
        return holdings_charge(usage, body);
    case LOG_SITE:
        return dropped_site(usage, body);
    case LOG_BORN:
        return holdings_born(usage, body);
    case LOG_STRETCH:
        return dropped_stretch(usage, body);
    case LOG_WHOLE_STEP:
        return dropped_whole_step(usage, body);
    case LOG_SAVED:
        return saved_apply(usage, record);
    case LOG_FOLD:
        return apply_fold(process, body);
    case LOG_FOLD_END:
        process->is_in_fold = false;
        return true;
    case LOG_FORGET:
        process->stacks.has_gaps = true;
        return true;
    case LOG_COMMAND:
        return apply_command(process, record);
    case LOG_GPU:
        return apply_gpu(process, record);
    case LOG_TEXT:
    case LOG_MODULE:
    case LOG_NATIVE_FRAME:
    case LOG_PYTHON_FRAME:
    case LOG_OP_FRAME:
        return stack_tree_add(&process->stacks, record);
    case LOG_NOTE:
        return apply_note(process, record);
    case LOG_HOST:
    case LOG_HOST_TOTAL:
    case LOG_RESERVATION:
    case LOG_GONE:
        return host_apply(process, record);
    case LOG_MARK:
        return apply_mark(process, record_text(record, sizeof(struct log_mark)));
    case LOG_STATE:
        return apply_state(process, body);
    case LOG_COARSE:
        return apply_coarse(process, body);
    case LOG_RANK:
        return apply_rank(process, record);
    case LOG_SOURCE:
        return source_add(process->sources, record);
    case LOG_WALK:
    case LOG_HOLDER:
    case LOG_FACTS:
    case LOG_TRAIT:
        return walk_apply(&process->walk, record, process->clock_offset, process->sources);
    case LOG_UNCAUGHT:
        return apply_uncaught(process, record);
    case LOG_PREDICTION:
        return apply_prediction(&process->job->prediction, record);
    case LOG_COMMIT:
    case LOG_PACKED:
    case LOG_END_OF_LOG:
    case LOG_TYPE_COUNT:
        break;
    }
    return true; /* a later release's record */
}
