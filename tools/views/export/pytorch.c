/* The dictionary that torch.cuda.memory._snapshot() documents. Logs have no streams, so everything
 * is put on stream 0.
 */
#include "views/export/export.h"
#include "views/export/pickle.h"

#define SMALL_SEGMENT (2 * MIB)

struct writer {
    struct pickle pickle;
    const struct snapshot *snapshot;
};

static void set_number(struct writer *writer, const char *key, uint64_t number)
{
    pickle_text(&writer->pickle, key);
    pickle_number(number);
}

static void set_text(struct writer *writer, const char *key, const char *text)
{
    pickle_text(&writer->pickle, key);
    pickle_text(&writer->pickle, text);
}

static void begin_list(struct writer *writer, const char *key)
{
    pickle_text(&writer->pickle, key);
    pickle_list_begin();
}

/* PyTorch too writes "??" for what it does not know. */
static void append_frame(struct writer *writer, const struct frame *frame)
{
    const char *name = frame->function ? frame->function : "??";
    const char *file = frame->file ? frame->file : frame->module ? frame->module : "??";
    uint64_t key = hash_text(hash_text(frame->line, name), file);
    if (!pickle_recall(&writer->pickle, key)) {
        pickle_dict_begin();
        set_text(writer, "name", name);
        set_text(writer, "filename", file);
        set_number(writer, "line", frame->line);
        pickle_dict_end();
        pickle_remember(&writer->pickle, key);
    }
    pickle_append();
}

static void set_frames(struct writer *writer, uint32_t stack_id)
{
    const struct stack *stack = stack_tree_resolve(&writer->snapshot->process->stacks, stack_id);
    pickle_text(&writer->pickle, "frames");
    if (pickle_recall(&writer->pickle, (uintptr_t)stack))
        return;
    pickle_list_begin();
    if (stack->op)
        append_frame(writer, &(struct frame){.function = stack->op});
    LIST_EACH(frame, stack->frames.list)
        append_frame(writer, frame);
    pickle_remember(&writer->pickle, (uintptr_t)stack);
}

static void append_block(struct writer *writer, const struct piece *block)
{
    pickle_dict_begin();
    set_number(writer, "address", block->address);
    set_number(writer, "size", block->size);
    set_number(writer, "requested_size", block->requested);
    set_text(writer, "state", block->requested ? "active_allocated" : "inactive");
    set_frames(writer, block->stack_id);
    pickle_dict_end();
    pickle_append();
}

static void append_segment(struct writer *writer, const struct snapshot_segment *segment)
{
    pickle_dict_begin();
    set_number(writer, "device", segment->piece.device);
    set_number(writer, "address", segment->piece.address);
    set_number(writer, "total_size", segment->piece.size);
    set_number(writer, "allocated_size", segment->allocated);
    set_number(writer, "active_size", segment->allocated);
    set_number(writer, "requested_size", segment->requested);
    set_number(writer, "stream", 0);
    set_text(writer, "segment_type", segment->piece.size > SMALL_SEGMENT ? "large" : "small");
    set_frames(writer, segment->piece.stack_id);
    begin_list(writer, "blocks");
    LIST_EACH(block, segment->blocks)
        append_block(writer, block);
    pickle_dict_end();
    pickle_append();
}

static void append_entry(struct writer *writer, const struct snapshot_event *event,
                         const char *action)
{
    bool is_segment =
        event->action == SNAPSHOT_SEGMENT_ALLOC || event->action == SNAPSHOT_SEGMENT_FREE;
    pickle_dict_begin();
    set_text(writer, "action", action);
    if (event->action == SNAPSHOT_REFUSAL)
        set_number(writer, "device_free", event->room);
    else
        set_number(writer, "addr", event->piece.address);
    set_number(writer, "size", is_segment ? event->piece.size : event->piece.requested);
    set_number(writer, "stream", 0);
    set_number(writer, "time_us", event->time / 1000);
    set_frames(writer, event->piece.stack_id);
    pickle_dict_end();
    pickle_append();
}

static void append_trace(struct writer *writer, uint32_t device)
{
    static const char *const actions[] = {[SNAPSHOT_ALLOC] = "alloc",
                                          [SNAPSHOT_FREE] = "free_completed",
                                          [SNAPSHOT_SEGMENT_ALLOC] = "segment_alloc",
                                          [SNAPSHOT_SEGMENT_FREE] = "segment_free",
                                          [SNAPSHOT_REFUSAL] = "oom"};
    pickle_list_begin();
    LIST_EACH(event, writer->snapshot->events) {
        if (event->piece.device != device)
            continue;
        if (event->action == SNAPSHOT_FREE)
            append_entry(writer, event, "free_requested");
        append_entry(writer, event, actions[event->action]);
    }
    pickle_append();
}

void export_pytorch(const struct snapshot *snapshot)
{
    struct writer writer = {.snapshot = snapshot};
    pickle_begin();
    pickle_dict_begin();
    begin_list(&writer, "segments");
    LIST_EACH(segment, snapshot->segments)
        append_segment(&writer, segment);
    begin_list(&writer, "device_traces");
    for (uint32_t device = 0; device < snapshot->devices; device++)
        append_trace(&writer, device);
    pickle_dict_end();
    pickle_end(&writer.pickle);
}
