/* What a replayed job's figures mean: how it came out, its findings, and the size to request. It is
 * all data, which views only print. docs/report.md has the rules. */
#ifndef VRAMCAP_DIAGNOSIS_H
#define VRAMCAP_DIAGNOSIS_H

#include "replay/job.h"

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
    bool is_routine;    /* nearly every CUDA job has it */
};

/* Findings of one kind on one line, as the ranks of a job mostly have. */
struct finding_group {
    const struct finding *first;
    unsigned others;
};

struct request {
    uint64_t bytes; /* 0 if the job used no GPU */
    bool is_lower_bound;
    const char *basis;
};

struct diagnosis {
    const struct job *job;
    enum job_outcome outcome;
    LIST(struct finding) findings;     /* the most important first */
    LIST(struct finding_group) groups; /* of all but the footnote */
    const struct finding *footnote;    /* a routine one, where there is other news; or null */
    struct request request;
};

/* The job must have been replayed with names. */
const struct diagnosis *diagnose(const struct job *job);

#endif
