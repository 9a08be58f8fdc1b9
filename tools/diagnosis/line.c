#include "diagnosis/line.h"

const struct frame *line_to_change(const struct stack *stack, const struct process *process)
{
    const struct frame *loop = breakdown_loop(stack, process);
    LIST_EACH(frame, stack->frames.list)
        if (!loop && frame->is_user && !frame->is_in_forward &&
            !(frame->function && strcmp(frame->function, "__init__") == 0))
            return frame;
    return loop ? loop : stack->place;
}

const struct frame *line_parting(const struct stack *stack, const struct stack *other)
{
    size_t depth = breakdown_shared_depth(stack, other);
    const struct frame *frame =
        depth < stack->frames.list.count
            ? &stack->frames.list.items[stack->frames.list.count - 1 - depth]
            : NULL;
    return frame && frame->is_user && !frame->is_in_forward ? frame : NULL;
}

/* The loops within the making of a model are over its layers, so the outermost one is wanted. */
const struct frame *line_of_model(const struct part *part, bool is_in_loop,
                                  const struct process *process)
{
    struct stack rest = *part->first_site->stack;
    const struct frame *line = line_parting(&rest, part->site->stack);
    for (const struct frame *loop; is_in_loop && (loop = breakdown_loop(&rest, process));
         line = loop) {
        rest.frames.list.count -= (size_t)(loop + 1 - rest.frames.list.items);
        rest.frames.list.items += loop + 1 - rest.frames.list.items;
    }
    return line ? line : line_to_change(part->first_site->stack, process);
}

bool line_mentions(const char *source, const char *name)
{
    name = strchr(name, '.') && !text_ends(name, ".state[*]") ? strchr(name, '.') : name;
    for (struct span rest = span_of(name); source && rest.start;) {
        struct span word = span_next(&rest, ".[]*' ");
        for (const char *at = source; word.length && !span_is(word, "self") &&
                                      (at = memmem(at, strlen(at), word.start, word.length));
             at++)
            if (strchr(".[ ", at[word.length]) && (at == source || strchr(". (", at[-1])))
                return true;
    }
    return false;
}
