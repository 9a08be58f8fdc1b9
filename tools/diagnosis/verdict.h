/* The one cause of a job's trouble with memory. verdict.c weighs the evidence, and explain.c puts
 * the result in words. docs/verdict.md has the rules. */
#ifndef VRAMCAP_VERDICT_H
#define VRAMCAP_VERDICT_H

#include "diagnosis/breakdown.h"
#include "diagnosis/shortage.h"

enum cause {
    CAUSE_NONE,
    CAUSE_KEPT,
    CAUSE_SPARE,
    CAUSE_FAILED_ATTEMPT,
    CAUSE_GARBAGE,
    CAUSE_ACTIVATIONS,
    CAUSE_MODEL,
    CAUSE_ONE_REQUEST,
    CAUSE_STRAY,
    CAUSE_FRAGMENTATION,
    CAUSE_CARD_FULL,
    CAUSE_FRAMEWORK_LIMIT,
    CAUSE_HOST_MEMORY,
    CAUSE_UNKNOWN,
};

/* What a first step had still to make when it was refused. */
struct to_come {
    uint64_t gradients;
    uint64_t optimizer;
    uint64_t scratch; /* the optimiser's, for the length of its step */
    bool is_adam;
    bool is_assumed; /* the gradients are taken to be as large as the weights */
};

struct verdict {
    enum cause cause;
    const struct usage *failed; /* null for a job that did not run out of GPU memory */
    struct shortage shortage;   /* of that */
    const struct usage *usage;  /* that holds the memory; null for the host's */
    struct breakdown held;      /* of that */
    struct to_come to_come;
    unsigned strays;
    uint64_t bytes; /* that the fix would give back */

    uint32_t pid;
    const struct frame *place; /* the line to change; may be null */
    const char *holder;        /* may be null */
    const char *headline;
    const char *evidence;
    const char *advice;
};

const char *verdict_cause_name(enum cause cause);

/* For a process whose last refusal was fatal. */
struct verdict verdict_on_failure(const struct usage *usage);

/* For one that did not run out. Its cause is CAUSE_NONE unless most of its peak was needless. */
struct verdict verdict_on_peak(const struct usage *usage);

/* Fills in the place, the holder and the words. */
void verdict_explain(struct verdict *verdict);

/* The GPU on which a process does its work. */
const struct usage *verdict_home_of(const struct process *process);

#endif
