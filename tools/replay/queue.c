#include "replay/queue.h"

static void sift_down(struct queue *queue, size_t at)
{
    struct process **items = queue->list.items;
    for (size_t child; (child = 2 * at + 1) < queue->list.count; at = child) {
        if (child + 1 < queue->list.count && items[child + 1]->due < items[child]->due)
            child++;
        if (items[at]->due <= items[child]->due)
            return;
        struct process *parent = items[at];
        items[at] = items[child];
        items[child] = parent;
    }
}

void queue_sort(struct queue *queue)
{
    LIST_EACH(process, queue->list)
        (*process)->due = queue_time_of(*process);
    for (size_t i = queue->list.count; i--;)
        sift_down(queue, i);
}

void queue_move_on(struct queue *queue, bool has_next)
{
    if (has_next)
        queue->list.items[0]->due = queue_time_of(queue->list.items[0]);
    else
        queue->list.items[0] = queue->list.items[--queue->list.count];
    sift_down(queue, 0);
}
