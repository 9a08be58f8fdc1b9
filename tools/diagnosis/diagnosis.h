/* Says what a replayed job's figures mean. A *diagnosis* has the job's outcome, at most one
 * verdict, any number of findings, and the sizes to request next time. The verdict is the one cause
 * of its trouble (see verdict.h). A *finding* is any other thing worth telling, such as memory that
 * grew through the run.
 *
 * Every sentence and figure is decided here, and the views only print them, so that the text, the
 * JSON and the page agree. docs/report.md has the rules. */
#ifndef VRAMCAP_DIAGNOSIS_H
#define VRAMCAP_DIAGNOSIS_H

#include "diagnosis/verdict.h"

enum job_outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_RUNNING,
    OUTCOME_FINISHED,
    OUTCOME_FAILED, /* this and those after it are failures */
    OUTCOME_KILLED,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_HOST_MEMORY,
};

struct evidence {
    const char *name; /* null after the last */
    uint64_t value;
};

struct finding {
    const char *kind;          /* null where a rule found nothing */
    const struct usage *usage; /* null for a finding about the host */
    uint32_t pid;
    const struct stack *stack;
    const char *text;
    const char *advice;
    struct evidence evidence[8];
    enum moment moment; /* at which what was held shows it best */
    bool is_fatal;      /* it is about memory that ran out, and so ended the job */
    bool is_in_verdict; /* the verdict covers it, so the text leaves it out */
    bool is_routine;    /* nearly every CUDA job has it */
};

/* Findings of one kind on one line, as the ranks of a job mostly have. */
struct finding_group {
    const struct finding *first;
    unsigned others;
};

/* A size to request next time. */
struct request {
    uint64_t bytes; /* 0 if the job used no GPU */
    bool is_lower_bound;
    const char *basis; /* how it was worked out, in words */
    uint64_t least;    /* if `bytes` is only an upper bound, what the job cannot do without; or 0 */
};

/* A GPU, and those whose figures are so like its own that a report shows them only once. */
struct card_group {
    const struct card *card;
    LIST(const struct card *) alike;
};

struct diagnosis {
    const struct job *job;
    enum job_outcome outcome;
    struct verdict verdict;            /* the job's; its cause is CAUSE_NONE if nothing is wrong */
    LIST(struct verdict) verdicts;     /* on the failed or wasteful usages, in the cards' order */
    unsigned alike;                    /* other processes with the verdict's cause and line */
    const char *abrupt;                /* a sentence on workers that ended abruptly, or null */
    LIST(struct finding) findings;     /* the most important first */
    LIST(struct finding_group) groups; /* of the findings that the text shows */
    const struct finding *routine;     /* the routine finding, or null */
    LIST(struct card_group) cards;     /* the verdict's first */
    struct request request;
    uint64_t with_fix; /* the size once the verdict's advice is followed; 0 if that is not known */
    struct request host_request;
    /* The command that would find the job's need, where the log does not settle that. It may be
     * null. */
    const char *predict_command;
};

/* The limit that one process needs on one GPU, with nothing to spare. */
struct need {
    uint64_t least;  /* with no room lost between its tensors */
    uint64_t likely; /* with the room that they did take in their pool */
    uint64_t ample;  /* under which the run would go just as it did; 0 if no limit is known to */
};

struct need diagnosis_need(const struct usage *usage);

/* The job must have been replayed with names. */
const struct diagnosis *diagnose(const struct job *job);

#endif
