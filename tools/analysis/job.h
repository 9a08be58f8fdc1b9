/* What a replay of a job's logs gives. Times are nanoseconds since 1970, and sizes bytes. */
#ifndef VRAMCAP_JOB_H
#define VRAMCAP_JOB_H

#include "analysis/stacks.h"
#include "base/uuid.h"

enum layer_id {
    LAYER_DRIVER,
    LAYER_TENSOR,
    LAYER_HOST,
    LAYER_COUNT,
};

/* The instants for which what each site held is kept. */
enum moment {
    MOMENT_OWN_PEAK, /* of the site's layer, in its process */
    MOMENT_PEAK,     /* of the site's layer, in the whole job on its GPU */
    MOMENT_REFUSAL,  /* the last on its GPU */
    MOMENT_TIME,
    MOMENT_END, /* of its process's log */
    MOMENT_COUNT,
};

/* A figure and its history. A moment is marked by raising a counter; a level notices at its next
 * change, and saves the value that it had. So marking costs nothing, however many levels there are.
 */
struct level {
    uint64_t now;
    uint64_t saved[MOMENT_COUNT];
    uint64_t seen[MOMENT_COUNT];
};

struct peak {
    uint64_t now;
    uint64_t bytes;
    uint64_t time;
    uint64_t marks;
};

struct site {
    struct entry entry;
    struct usage *usage;
    enum layer_id layer;
    enum log_kind kind;
    bool is_uncharged;
    uint32_t stack_id;
    const struct stack *stack;
    struct level bytes;
    struct level blocks;
    uint64_t allocations;
    uint64_t largest;
};

struct refusal {
    uint64_t time; /* 0 if there was none */
    struct usage *usage;
    struct log_refusal record;
    const struct stack *stack;
};

/* One process on one GPU. */
struct usage {
    struct process *process;
    struct card *card;
    uint16_t index;
    uint32_t ordinal;
    uint64_t limits[3];
    uint32_t observed;

    struct peak layers[LAYER_COUNT]; /* the driver's is the charge */
    uint64_t charged_last;
    uint64_t overhead_peak;
    bool overhead_is_estimate;
    uint64_t refusals;
    uint64_t card_refusals;
    uint64_t observed_refusals;
    uint64_t overshoots;
    uint64_t worst_overshoot;
    struct refusal last_refusal;

    struct table blocks[LOG_KIND_COUNT];
    struct table gauges;
};

/* The whole job on one GPU. */
struct card {
    const char *host;
    struct uuid uuid;
    const char *name;
    const char *label; /* "GPU 0", with what else tells it from the job's others */
    uint64_t total;
    LIST(struct usage *) usages;
    struct peak layers[LAYER_COUNT];
    struct level levels[LAYER_COUNT];
    uint64_t refusal_marks;
    struct refusal last_refusal;

    /* The tightest of its processes' limits, by scope, and sums of their counts. */
    uint64_t limits[3];
    uint32_t observed;
    uint64_t refusals;
    uint64_t card_refusals;
    uint64_t observed_refusals;
    uint64_t overshoots;
    uint64_t worst_overshoot;
    uint64_t process_peak; /* the highest of any one process */
};

enum ending {
    ENDING_UNRECORDED,
    ENDING_RUNNING,
    ENDING_EXITED,
    ENDING_EXEC,
    ENDING_SIGNALLED,
};

struct process {
    struct job *job;
    struct reader reader;
    uint64_t clock_offset;
    uint64_t start;
    uint64_t last; /* the time of its last record */
    const char *job_name;
    const char *folder;
    LIST(const char *) arguments;
    struct stack_tree stacks;
    struct usage *usages[LOG_GPU_MAX];
    struct table sites;
    enum ending ending;
    int status; /* the exit status or the signal, in a launcher's log */
    bool is_gone;

    struct record next; /* its next record that has a time */
};

/* Sites of any process that share a GPU, a line of the user's and a kind. */
struct holder {
    struct entry entry;
    const struct site *site; /* the largest of them */
    uint64_t bytes;
    uint64_t blocks;
    unsigned processes;
    const struct process *last_process;
};

struct holders {
    LIST(struct holder) list; /* largest first */
    uint64_t total;
};

struct job {
    const char *name;
    LIST(struct process *) processes; /* by start; launchers are not among them */
    LIST(struct process *) launchers;
    const struct process *lead; /* whose command line is the job's */
    LIST(struct card *) cards;
    LIST(const char *) notes;
    uint64_t start;
    uint64_t end;
    enum ending ending;
    int status;
    bool has_status;

    uint64_t chosen_time; /* for MOMENT_TIME, counted from the start */
    uint64_t time_marks;
};

/* Adds a sentence for the reader, unless it is there already. */
void job_note(struct job *job, const char *text);

/* The marks are those of the level's GPU and layer; `usage` is null for a card's own level. */
void level_set(struct level *level, const struct card *card, const struct usage *usage,
               enum layer_id layer, uint64_t value);
uint64_t site_bytes_at(const struct site *site, enum moment moment);
uint64_t site_blocks_at(const struct site *site, enum moment moment);
uint64_t card_bytes_at(const struct card *card, enum layer_id layer, enum moment moment);

struct holders card_holders(const struct card *card, enum layer_id layer, enum moment moment);

#endif
