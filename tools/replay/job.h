/* The result of replaying a job's logs. Everything that the command says about a job is read from
 * these structures. Times are nanoseconds since 1970, and sizes are bytes.
 *
 * A *job* has *processes*, one for each log, and *cards*, which are the physical GPUs that they
 * used. A *usage* is one process's use of one card.
 *
 * A usage's memory is counted in three *layers*: what it took from the driver, the tensors that a
 * pool handed out of that, and pinned host memory. A *block* is one allocation in a layer. A *site*
 * is all the blocks of one usage that have the same stack and kind. The *charge* is what counted
 * against the limits, which is the level of the driver's layer.
 *
 * A *moment* is an instant, such as the peak, for which the replay keeps what each site held. The
 * peak may move a million times, and copying every site each time would be too slow. So each moment
 * has a counter, its *generation*, which rises when the moment moves. A site compares generations
 * just before it next changes. If they differ, what it holds now is also what it held at the
 * moment, and it saves that.
 *
 * A *fold* is the shortened form in which the collector writes a long log. It lacks most
 * short-lived blocks. collect/kept.h says which it has, and saved.h what stands for the others. */
#ifndef VRAMCAP_JOB_H
#define VRAMCAP_JOB_H

#include "core/base/uuid.h"
#include "replay/walk.h"
#include "symbols/framework.h"
#include "symbols/source.h"

/* No record of an undamaged log has a size or a count near this. Larger ones are rejected, so that
 * sums stay within a JSON integer. */
#define PLAUSIBLE_MAX ((uint64_t)1 << 53)

enum layer_id {
    LAYER_DRIVER = LOG_LAYER_DRIVER,
    LAYER_TENSOR = LOG_LAYER_TENSOR,
    LAYER_HOST = LOG_LAYER_HOST,
    LAYER_COUNT = LOG_LAYERS,
};

/* The instants for which the replay keeps what each site held. */
enum moment {
    MOMENT_OWN_PEAK,    /* of the site's layer, in its process */
    MOMENT_PEAK,        /* of the site's layer, in the whole job on its GPU */
    MOMENT_REFUSAL,     /* the last on its GPU */
    MOMENT_OWN_REFUSAL, /* the last of its process, on its GPU */
    MOMENT_TIME,        /* the one that the user chose with --at */
    MOMENT_END,         /* of its process's log */
    MOMENT_COUNT,
};

struct level {
    uint64_t bytes;
    uint64_t blocks;
};

/* One layer's level over time: what it is now, and the highest that it has been. */
struct peak {
    uint64_t now;
    uint64_t bytes;      /* the highest */
    uint64_t time;       /* when that was first reached */
    uint64_t generation; /* of the peak as a moment */
    uint64_t moved;      /* when the generation last rose */
    double area;         /* under the level up to `since`, in byte-nanoseconds */
    uint64_t since;
    const char *label; /* the job's last mark before the peak, or null */
};

struct site {
    struct entry entry;
    struct usage *usage;
    enum layer_id layer;
    enum log_kind kind;
    bool is_uncharged;
    uint32_t stack_id;
    const struct stack *stack; /* null until the replay has ended */
    struct level now;
    struct level saved[MOMENT_COUNT]; /* read these through site_level_at */
    uint64_t seen[MOMENT_COUNT];      /* the generations for which they were saved */
    uint64_t all_seen;                /* the job's `all_generation` at its last change */
    uint64_t allocations;
    uint64_t largest; /* of its blocks */
    struct site_stats stats;
    enum log_tensor_role role;
    uint64_t saved_hash; /* see saved.c */
};

/* A request that failed: a driver call that a limit or the card refused, or a tensor that a
 * framework could not make. The sizes are as they were at that time. */
struct refusal {
    uint64_t time; /* 0 if there was none */
    struct usage *usage;
    struct log_refusal record;
    const struct stack *stack;
    const char *mark;

    /* For a tensor that failed because its pool could not grow, `cause` is the refused driver
     * call. */
    bool has_cause;
    struct log_refusal cause;
    uint64_t pool_idle;   /* what the pools had that no tensor used */
    uint64_t job_charged; /* on this GPU, by the whole job */
    uint64_t own_charged; /* by this process */

    /* What the process did afterwards, which shows whether it recovered. */
    uint32_t next_stack; /* of the first allocation after it */
    uint64_t allocations_since;
    uint64_t bytes_since;
};

/* The record that names the limit, card or pool which the request ran into. */
static inline const struct log_refusal *refusal_bound(const struct refusal *refusal)
{
    return refusal->has_cause ? &refusal->cause : &refusal->record;
}

/* One process on one GPU. */
struct usage {
    struct process *process;
    struct card *card;
    uint16_t index;     /* by which its log's records name the GPU */
    uint32_t ordinal;   /* by which CUDA names it in this process */
    uint64_t limits[3]; /* by scope: process, job and user */
    uint32_t observed;  /* a bit for each scope whose limit is not enforced */
    uint8_t origins[3]; /* enum log_origin, by scope */

    struct peak layers[LAYER_COUNT]; /* the driver's is the charge */
    uint64_t charged_last;           /* at the end of its log */
    uint64_t overhead_peak;          /* of CUDA's own contexts, modules and buffers */
    bool overhead_is_estimate;
    uint64_t refusals;          /* by a limit; a retry of the same request is not counted again */
    uint64_t card_refusals;     /* by the driver, since the card was full */
    uint64_t observed_refusals; /* that a limit would have made, had it been enforced */
    uint64_t overshoots;        /* growth past a limit that could not be known beforehand */
    uint64_t worst_overshoot;
    uint64_t tensor_failures; /* tensors that a framework could not make, even after retries */
    uint64_t refusal_generation;
    struct refusal last_refusal;

    bool has_peers;  /* its log lists the job's live processes, so a killed one's end is known */
    bool is_walked;  /* the log has no tensors, but a walk saw into its pool */
    bool has_failed; /* the last refusal was fatal; see fate.h */
    bool is_failure_guessed; /* `has_failed` rests on hints, and not on a recorded exception */

    const struct framework *framework;
    bool has_framework_pool; /* a framework has logged the size of its pool */
    uint64_t pool_size;
    uint64_t pool_peak;
    uint64_t freed_unseen; /* given back to the driver since the pool last logged its size */
    uint64_t outside;      /* what was charged beside the pools, at the last tensor */
    uint64_t outside_peak;
    uint64_t communication;  /* NCCL's buffers, at the peak of the charge */
    uint64_t mapped;         /* physical memory, such as an expandable pool's pages */
    uint64_t mapped_outside; /* the part of that beside the pools, at the last tensor */
    struct segments segments;
    struct steps steps[LAYER_COUNT];
    struct inventory inventories[LAYER_COUNT][INVENTORY_MOMENTS];

    struct table blocks[LOG_KIND_COUNT];
    LIST(struct live_block *) spare_blocks; /* freed ones, for reuse */
    struct table gauges;
};

/* One physical GPU, with what the whole job held on it. */
struct card {
    struct entry entry;
    const char *host;
    struct uuid uuid;
    const char *name;
    uint32_t number;   /* as the job's launcher counts, and so as in --limit */
    const char *label; /* "GPU 0", with what else tells it from the job's others */
    uint64_t total;
    LIST(struct usage *) usages;
    LIST(struct process *) silent; /* whose logs stopped with no recorded end, so may be alive */
    struct peak layers[LAYER_COUNT];
    uint64_t refusal_generation;
    struct refusal last_refusal;

    /* The tightest of its processes' limits, by scope, and sums of their counts. */
    uint64_t limits[3];
    uint32_t observed;
    uint8_t origins[3];
    uint64_t refusals;
    uint64_t card_refusals;
    uint64_t observed_refusals;
    uint64_t overshoots;
    uint64_t worst_overshoot;
    uint64_t tensor_failures;
    uint64_t process_peak; /* the highest of any one process */
    uint64_t capacity;     /* what the sum over its processes could have reached */
};

/* How a process or a job ended. SIGKILL leaves it unrecorded. */
enum ending {
    ENDING_UNRECORDED,
    ENDING_RUNNING,
    ENDING_EXITED,
    ENDING_EXEC,
    ENDING_SIGNALLED,
};

/* Address space that one driver call took. */
struct reservation {
    const char *call;
    uint64_t bytes;
};

struct process {
    struct job *job;
    struct reader reader;
    uint64_t clock_offset;
    uint64_t start;
    uint64_t last; /* the time of its last record */
    char *command; /* a copy of its record, which the next three point into */
    const char *job_name;
    const char *folder;
    LIST(const char *) arguments;
    struct stack_tree stacks;
    struct usage *usages[LOG_GPU_MAX];
    struct table sites;
    struct table *sources;       /* see source.h */
    struct site *stackless_site; /* a cache: the last site that had no stack */
    enum ending ending;
    int status; /* the exit status, or the signal */
    bool has_status;
    bool is_gone;       /* what it held has been taken off its cards */
    uint64_t gone_time; /* when a sampler first found it gone, or 0 */
    bool log_stopped;
    bool tensors_stopped;
    bool has_address_limit;
    uint64_t coarse_until; /* short-lived blocks are missing before this time; 0 if none are */
    /* The same for a log of format 1, whose counts of passes and site stats also lack those
     * blocks. */
    uint64_t uncounted_until;
    bool is_in_fold;
    uint64_t applied; /* the count of its records so far */
    const char *last_mark;
    LIST(struct reservation) reservations;
    const char *start_failure; /* CUDA's failure to start for lack of address space, or null */
    struct log_rank ranks;
    /* CUDA_VISIBLE_DEVICES. It is empty if that was unset, and null if the log does not say. */
    const char *visible;
    struct walk walk;
    const char *uncaught; /* the class of the exception that ended it; null if the log has none */
    bool died_of_memory;  /* that exception, or its cause, was an out-of-memory error */

    struct record next; /* its next record that has a time */
    uint64_t due;       /* the time of that record, while the process is in a queue; see queue.h */
};

struct mark {
    uint64_t time;
    const struct process *process;
    const char *label;
};

/* The host memory of one operating-system process, from samples. The process may have several logs,
 * one for each program that it ran with exec, or none if it never used CUDA. */
struct task {
    struct entry entry;
    const char *host;
    uint64_t start;
    uint64_t seen; /* the time of its last sample */
    bool has_log;
    struct log_host last;
    struct log_host widest; /* the sample with the most address space */
    uint64_t virtual_peak;
    uint64_t resident_peak;
    uint64_t reserved_peak;
    uint64_t proportional_peak;
    uint64_t swapped_peak;
    uint64_t pinned_peak;
};

struct host_memory {
    uint64_t used_peak;
    uint64_t limit;             /* 0 for none */
    struct log_host_total stop; /* the sum that passed the limit; its time is 0 if none did */
    /* The time of the sum before that one. A process that was sampled since was alive at the stop.
     */
    uint64_t before_stop;
};

/* What `predict` concluded from one or more runs, of which this job is one. */
struct prediction {
    struct log_prediction figures;
    const char *cards;
    const char *answer; /* null if it came to none */
    const char *basis;
    const char *course;
    LIST(const char *) caveats;
};

struct job {
    const char *name;
    LIST(struct process *) processes; /* by start; launchers are not among them */
    LIST(struct process *) launchers;
    const struct process *lead; /* whose command line is the job's */
    LIST(struct card *) cards;
    struct table cards_by_uuid;
    LIST(const char *) notes;
    LIST(struct mark) marks;
    struct symbols symbols;
    struct table tasks;
    struct host_memory host;
    struct observer *observer; /* set beforehand, or null */
    bool skips_names;          /* set beforehand, where only totals are wanted */
    uint64_t start;
    uint64_t end;
    uint64_t now; /* during the replay, the time of the record that is being applied */
    enum ending ending;
    int status;
    bool has_status;
    bool has_lapsed;   /* a limit stopped holding at some time */
    bool is_predicted; /* it ran on the simulator */
    bool was_stopped;  /* by `predict`; it then counts as having exited with 0 */
    struct prediction prediction;
    const char *why_partial; /* why its peaks are lower bounds, or null */
    struct table by_task;    /* the processes whose logs stopped with no recorded end */

    uint64_t chosen_time;     /* for MOMENT_TIME, counted from the start */
    uint64_t time_generation; /* 1 once the replay has passed that time */
    uint64_t all_generation;  /* rises whenever any other generation does */
};

/* Adds a sentence for the reader, unless it is there already. */
void job_note(struct job *job, const char *format, ...) PRINTF_LIKE(2);
bool job_has_note(const struct job *job, const char *text);

/* Its name in JSON and in a job's record. */
const char *ending_name(enum ending ending);

/* Whether it ended by a signal, or with a status other than 0. */
bool job_has_failed(const struct job *job);

/* The frame's line of source, as the process ran it. `frame` may be null. */
const struct source_quote *process_quote(const struct process *process, const struct frame *frame);

/* The size that the process was told its GPU had. */
uint64_t usage_total_seen(const struct usage *usage);

/* The smallest of its limits, or the size of the card. */
uint64_t usage_capacity(const struct usage *usage);

/* Whether the whole run's tensors are in the log. */
bool usage_has_tensors(const struct usage *usage);

/* Whether the process had a framework's pool whose tensors the log does not show. Its blocks from
 * the driver then say little about what it needed. */
bool usage_is_opaque(const struct usage *usage);

/* The *inner layer* is the one whose blocks the job's own code asked for, and so the one to
 * diagnose. It is the tensors' if pools had most of the memory, and otherwise the driver's. CUDA's
 * own memory and NCCL's buffers do not count in that choice. */
enum layer_id usage_inner_layer(const struct usage *usage);

/* Whether frameworks' tensors explain nearly all that was taken from the driver. */
bool card_is_all_tensors(const struct card *card);

/* Whether a limit that was only observed would have failed the job. A framework's pool would have
 * stayed smaller under a real limit, so its tensors are counted in place of its size. */
bool card_would_refuse(const struct card *card);

/* Whether the log shows what became of the refusals on this GPU. A framework's pool that is refused
 * empties its cache or asks for less, and the job sees an error only if the tensor still does not
 * fit. So where every refused process logged its tensors, `tensor_failures` is the count that
 * matters to the user. */
bool card_counts_failures(const struct card *card);

/* The most by which the process, or the job, passed a limit that was enforced. */
uint64_t usage_overrun(const struct usage *usage);
uint64_t card_overrun(const struct card *card);

/* The scope whose limit stands for the job's on that GPU. */
enum log_scope card_main_scope(const struct card *card);

/* Changes what a site holds, after saving that for any moment that has moved. */
void site_hold(struct site *site, struct level level);
struct level site_level_at(const struct site *site, enum moment moment);
uint64_t site_bytes_at(const struct site *site, enum moment moment);

#endif
