/* What the command knows of each framework: how to recognise it in a stack, how its pool behaves,
 * and what to advise its users. Each is one file in frameworks/, and one row in FRAMEWORKS. */
#ifndef VRAMCAP_FRAMEWORK_H
#define VRAMCAP_FRAMEWORK_H

#include "symbols/stacks.h"

#define FRAMEWORKS(ROW) ROW(pytorch) ROW(tensorflow) ROW(jax) ROW(cupy) ROW(numba)

struct framework {
    const char *name;
    const char *paths[4]; /* a frame is the framework's if its file's path contains one of these */

    bool has_pool;                /* it serves its arrays from larger blocks of the driver's */
    bool has_tensor_layer;        /* the library can record what it hands out of that pool */
    bool takes_pool_at_once;      /* by default it takes nearly all free memory as it starts */
    uint64_t held_back_of_little; /* what it then leaves free, if under 2 GiB was free */
    unsigned pool_percent;        /* of the card, if its pool stops at that share; or 0 */

    /* These may be null. */
    const char *(*operation)(const struct frames *frames); /* its name, or null */
    const struct phase_rule *phase_rules;
    enum phase (*phase_of_operation)(const struct node *node); /* for one that it logs itself */
    bool (*is_optimizer_state)(const struct stack *stack);
    bool (*is_whole_call)(const struct stack *stack);   /* its request is a sum, not one tensor */
    bool (*is_pool_segment)(const struct stack *stack); /* of a block from the driver */
    /* What fits the operation or the library line of a stack, for a cause; or null. */
    const char *(*advice_on)(const char *cause, const struct stack *stack);

    /* Where one of these is null, the rule gives advice that fits any job. */
    struct {
        const char *fragmentation;
        const char *growth;
        const char *graph_in_training;
        const char *graph_in_evaluation;
        const char *slice;
        const char *activations;
        const char *activations_in_evaluation;
        const char *optimizer_scratch;
        const char *idle_pool;
        const char *preallocation;
        const char *own_limit;
    } advice;
};

#define FRAMEWORK_DECLARE(name) extern const struct framework framework_##name;
FRAMEWORKS(FRAMEWORK_DECLARE)

/* Stands in where no frame belongs to a framework, so that a framework is never null. */
extern const struct framework framework_none;

/* The framework of the innermost frame that belongs to one. */
const struct framework *framework_of(const struct stack *stack);

bool framework_has_frame(const struct frame *frame);

/* These ask every framework, since a job may mix them. */
const char *framework_operation(const struct frames *frames);
enum phase framework_phase(const struct node *parent, const struct node *node);
bool framework_is_optimizer_state(const struct stack *stack);
bool framework_is_whole_call(const struct stack *stack);
bool framework_is_pool_segment(const struct stack *stack);
const char *framework_advice_on(const char *cause, const struct stack *stack);

#endif
