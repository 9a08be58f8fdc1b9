#include "diagnosis/proposal.h"

/* If a step fails that had fitted before, then a pile is what has changed, even a small one. But a
 * pile below this size is within the rounding of a pool's segments. */
#define SLOW_PILE_MIN (32 * MIB)

enum {
    PROPOSALS_MAX = 32,
    /* The last request is often small, so nearly anything would let that one pass, and the job
     * would fail at the next. A remedy counts only if it saves one part in this many of what is
     * held. */
    NOTICEABLE = 10,
    /* A defragmented pool still wastes the ends of its pages: one part in this many of the room. */
    POOL_LOSS_SHARE = 40,
    /* Where the batch is not known, it is taken to be at least this. */
    USUAL_BATCH = 8,
    /* With no graph, an operation still needs its input and its result. */
    TENSORS_WITHOUT_GRAPH = 2,
    /* In training, one operation needs about this many of the largest tensors together. */
    TENSORS_OF_OPERATION = 3,
};

/* A remedy leaves about one part in this many of the step's working memory. The figures are rough,
 * and serve only to tell whether the remedy could be enough. */
enum {
    LEFT_BY_OWN_CHECKPOINTS = 4, /* that the model has, and that only need to run */
    LEFT_BY_CHECKPOINTS = 3,
    LEFT_BY_SMALLER_INPUTS = 4, /* inputs that were smaller still would be another task */
    LEFT_BY_CHUNKS = 2,
    LEFT_BY_HALF_PRECISION = 2,
};

struct proposals {
    const struct breakdown *held;
    const struct demand *demand;
    uint64_t facts; /* enum log_fact */
    struct proposal list[PROPOSALS_MAX];
    size_t count;
};

static uint64_t most_of(const struct proposal *proposal)
{
    return max_u64(proposal->off_step, proposal->off_update);
}

static bool is_noticeable(const struct proposals *all, uint64_t bytes)
{
    return bytes >= all->demand->total / NOTICEABLE;
}

static void offer(struct proposals *all, struct proposal proposal)
{
    if (most_of(&proposal) && is_noticeable(all, most_of(&proposal)))
        all->list[all->count++] = proposal;
}

/* A proposal to free memory that is held at both peaks. */
static struct proposal lasting(enum cause cause, enum remedy remedy, enum cost cost, uint64_t bytes)
{
    return (struct proposal){cause, remedy, cost, bytes, bytes, bytes};
}

/* ---- Waste ---- */

static enum remedy remedy_for_graphs(const struct breakdown *held, const struct holder *holder)
{
    if (holder && text_ends(holder->name, "'s .grad"))
        return REMEDY_KEEP_NO_GRADIENT_GRAPH;
    uint64_t facts = held->walk ? held->walk->facts.flags : 0;
    bool is_number = holder_is(holder, LOG_HOLDER_SCALARS);
    bool is_state = holder && !is_number && !*holder->type && holder->tensors == 1;
    bool may_train = !facts || facts & LOG_FACT_MAY_TRAIN || held->outlived_backward;
    if (breakdown_is_cache(held) || is_state)
        return may_train && is_state ? REMEDY_CUT_STATE : REMEDY_NO_GRAPH;
    /* The running code trains, and its first backward pass is still to come. */
    if (facts & LOG_FACT_MAY_TRAIN && !(facts & LOG_FACT_EVALUATES) && !held->at.now.backwards)
        return REMEDY_BACKWARD_IN_EACH;
    if (is_number)
        return REMEDY_KEEP_NUMBERS;
    return held->outlived_backward ? REMEDY_KEEP_NO_GRAPH : REMEDY_KEEP_NO_UNUSED_GRAPH;
}

static enum remedy remedy_for_pile(const struct breakdown *held)
{
    const struct part *pile = &held->parts[REASON_KEPT];
    const struct site *site = pile->site;
    if (holder_is(pile->holder, LOG_HOLDER_HOOKED))
        return REMEDY_REMOVE_HOOKS;
    if (site->role == LOG_TENSOR_OPTIMIZER)
        return REMEDY_KEEP_NO_OPTIMIZERS;
    if (site->role == LOG_TENSOR_WEIGHTS || site->stats.phase == PHASE_COPY)
        return REMEDY_KEEP_FEWER_MODELS;
    if (breakdown_is_cache(held))
        return held->has_graph ? remedy_for_graphs(held, pile->holder) : REMEDY_RESET_CACHE;
    if (held->is_joining)
        return REMEDY_JOIN_ON_HOST;
    if (held->has_graph)
        return remedy_for_graphs(held, pile->holder);
    if (holder_is(pile->holder, LOG_HOLDER_SLICE))
        return REMEDY_KEEP_SLICE_ONLY;
    return !held->at.now.tick && framework_shows(site->stack, SIGN_PLAIN_DATA)
               ? REMEDY_KEEP_DATA_ON_HOST
               : REMEDY_KEEP_ON_HOST;
}

struct proposal proposal_on_pile(const struct breakdown *held)
{
    const struct part *pile = &held->parts[REASON_KEPT];
    if (!pile->site)
        return (struct proposal){0};
    bool is_garbage = holder_is(pile->holder, LOG_HOLDER_GARBAGE);
    return (struct proposal){is_garbage ? CAUSE_GARBAGE : CAUSE_KEPT,
                             is_garbage ? REMEDY_BREAK_CYCLE : remedy_for_pile(held),
                             COST_NOTHING,
                             pile->bytes,
                             pile->bytes,
                             breakdown_pile_waste(held)};
}

struct proposal proposal_on_attempt(const struct breakdown *held)
{
    return lasting(CAUSE_FAILED_ATTEMPT, REMEDY_DROP_EXCEPTION, COST_NOTHING,
                   held->parts[REASON_ATTEMPT].bytes);
}

static void propose_pile(struct proposals *all)
{
    struct proposal pile = proposal_on_pile(all->held);
    uint64_t bytes = all->held->parts[REASON_KEPT].bytes;
    pile.off_step += pile.cause && all->held->is_joining ? all->demand->request : 0;
    /* The pass that failed was building a graph like the others, which would not be kept either. */
    if (pile.cause && all->held->has_graph)
        pile.off_step += all->demand->working - all->held->parts[REASON_WORKING].bytes;
    if (all->demand->is_repeat && bytes >= SLOW_PILE_MIN)
        all->list[all->count++] = pile;
    else if (is_noticeable(all, bytes))
        offer(all, pile);
}

static void propose_leftovers(struct proposals *all)
{
    const struct breakdown *held = all->held;
    const struct site *site = held->parts[REASON_SPARE].site;
    uint64_t spare = held->parts[REASON_SPARE].bytes;
    offer(all, proposal_on_attempt(held));
    if (site && site_is_of_model(site))
        offer(all, lasting(CAUSE_SPARE, REMEDY_DELETE_MODEL, COST_NOTHING, spare));
    else if (site && site->stats.phase == PHASE_COPY)
        offer(all, lasting(CAUSE_SPARE, REMEDY_LOAD_TO_HOST,
                           held->is_copy_of_weights ? COST_NOTHING : COST_LITTLE, spare));
    else if (site)
        offer(all, lasting(CAUSE_SPARE, REMEDY_DELETE_DATA, COST_LITTLE, spare));
    uint64_t unsaved = held->traits[LOG_TRAIT_UNSAVED];
    offer(all,
          (struct proposal){CAUSE_SPARE, REMEDY_DELETE_UNSAVED, COST_LITTLE, unsaved, 0, unsaved});
}

/* Fragmentation is blamed only if using the idle memory is known to be enough. That needs a step
 * that has been seen whole, since the rest of a new one could need any amount. */
static void propose_defragmenting(struct proposals *all)
{
    const struct demand *demand = all->demand;
    const struct refusal *refusal = all->held->refusal;
    enum log_kind kind = refusal->record.kind;
    enum remedy remedy =
        kind == LOG_KIND_POOLED ? REMEDY_SYNCHRONISE
        : kind != LOG_KIND_TENSOR && !framework_shows(refusal->stack, SIGN_POOL_SEGMENT)
            ? REMEDY_EMPTY_CACHE
            : REMEDY_DEFRAGMENT;
    uint64_t usable =
        sub_u64(demand->idle, demand->is_in_step ? demand->room / POOL_LOSS_SHARE : 0);
    bool is_known =
        demand->is_repeat || all->held->batch_growth >= BATCH_GROWTH_MIN || !demand->is_in_step;
    if (is_known && usable >= demand->step_lack)
        all->list[all->count++] =
            (struct proposal){CAUSE_FRAGMENTATION, remedy, COST_LITTLE, usable, 0, demand->idle};
}

/* ---- The step ---- */

/* If one tensor is at least twice all else, the remedy is to shrink or split that tensor. Outside a
 * training loop it often comes with a temporary of about its size, which is not counted among the
 * rest. */
static void propose_pieces(struct proposals *all)
{
    const struct breakdown *held = all->held;
    const struct demand *demand = all->demand;
    uint64_t made = held->parts[REASON_WORKING].largest;
    uint64_t largest = max_u64(made, demand->request);
    uint64_t rest = sub_u64(demand->total, largest);
    if (!held->at.now.tick && min_u64(made, demand->request) >= largest / 4)
        rest = sub_u64(rest, min_u64(made, demand->request));
    if (largest / 2 >= rest && held->batch_growth == 0 && held->phase != PHASE_BUILD &&
        held->phase != PHASE_OPTIMIZER && held->refusal->record.kind != LOG_KIND_OVERHEAD &&
        !framework_shows(held->refusal->stack, SIGN_WHOLE_CALL))
        offer(all, (struct proposal){CAUSE_ONE_REQUEST, REMEDY_PIECES, COST_SPEED,
                                     .off_step = max_u64(demand->working, largest)});
}

/* For a remedy that leaves one part in `left` of the step's working memory. */
static void shrink_step(struct proposals *all, enum remedy remedy, enum cost cost, uint64_t left)
{
    uint64_t working = all->demand->working;
    if (is_noticeable(all, all->held->parts[REASON_WORKING].bytes + all->demand->request))
        offer(all, (struct proposal){CAUSE_ACTIVATIONS, remedy, cost,
                                     .off_step = working - working / left});
}

/* A graph is needless if none of the running functions mentions a backward pass. If one does, the
 * graph is still needless in a call that has never been trained and that looks like an
 * evaluation. */
static bool builds_needless_graph(const struct proposals *all)
{
    const struct breakdown *held = all->held;
    const struct call *call = held->at.call;
    if (held->phase != PHASE_FORWARD || !call || call->is_trained)
        return false;
    return all->facts & LOG_FACT_GRAPH_ON &&
           (!(all->facts & LOG_FACT_MAY_TRAIN) ||
            (all->facts & LOG_FACT_EVALUATES && held->at.now.backwards));
}

static bool uses_checkpoints(const struct usage *usage)
{
    TABLE_EACH(struct site, site, &usage->process->sites)
        if (framework_shows(site->stack, SIGN_CHECKPOINTED))
            return true;
    return framework_shows(usage->last_refusal.stack, SIGN_CHECKPOINTED);
}

/* For a graph that no backward pass will use: the whole call's, or that of one untrained model. */
static void propose_no_graph(struct proposals *all)
{
    const struct breakdown *held = all->held;
    const struct demand *demand = all->demand;
    uint64_t untrained = held->traits[LOG_TRAIT_UNTRAINED];
    /* If that model is the one that is running, the rest of the pass is its graph too. */
    uint64_t rest =
        held->is_untrained_running ? demand->working - held->parts[REASON_WORKING].bytes : 0;
    if (builds_needless_graph(all))
        offer(all, (struct proposal){CAUSE_ACTIVATIONS, REMEDY_NO_GRAPH, COST_NOTHING,
                                     .off_step = sub_u64(demand->working,
                                                         TENSORS_WITHOUT_GRAPH * demand->request)});
    else if (is_noticeable(all, untrained))
        offer(all, (struct proposal){CAUSE_ACTIVATIONS, REMEDY_NO_GRAPH_OF_MODEL, COST_NOTHING,
                                     untrained + rest, 0, untrained});
}

static bool is_training(const struct proposals *all)
{
    const struct breakdown *held = all->held;
    return !builds_needless_graph(all) &&
           (held->phase == PHASE_BACKWARD || all->facts & LOG_FACT_GRAPH_ON ||
            (held->at.call && held->at.call->is_trained) ||
            (all->facts & LOG_FACT_MAY_TRAIN && uses_checkpoints(held->usage)) ||
            holder_is(held->parts[REASON_WORKING].holder, LOG_HOLDER_GRAPH));
}

/* Checkpoints let a deep network hold a few layers' tensors in place of all of them. They do
 * nothing for the largest tensors, which one operation needs together, so if those are most of the
 * step, it must be computed in chunks. */
static void propose_checkpoints(struct proposals *all, uint64_t batch)
{
    const struct demand *demand = all->demand;
    uint64_t largest = max_u64(all->held->parts[REASON_WORKING].largest, demand->request);
    if (sub_u64(demand->working, mul_u64(largest, TENSORS_OF_OPERATION)) <= demand->working / 2)
        shrink_step(all, REMEDY_CHUNKS, COST_METHOD, LEFT_BY_CHUNKS);
    else if (uses_checkpoints(all->held->usage))
        return;
    else if (all->facts & LOG_FACT_CHECKPOINTS_OFF)
        shrink_step(all, REMEDY_WAKE_CHECKPOINTS, COST_NOTHING, LEFT_BY_OWN_CHECKPOINTS);
    else
        shrink_step(all, REMEDY_CHECKPOINTS, batch > 1 ? COST_METHOD : COST_SPEED,
                    LEFT_BY_CHECKPOINTS);
}

static void propose_step(struct proposals *all)
{
    const struct breakdown *held = all->held;
    uint64_t batch = held->walk && held->walk->facts.batch ? held->walk->facts.batch : USUAL_BATCH;
    bool trains = is_training(all);
    propose_no_graph(all);
    if (trains)
        propose_checkpoints(all, batch);
    if (held->batch_growth >= BATCH_GROWTH_MIN)
        offer(all, (struct proposal){CAUSE_ACTIVATIONS, REMEDY_EVEN_BATCHES, COST_SPEED,
                                     .off_step = all->demand->working});
    if (batch > 1)
        shrink_step(all, trains ? REMEDY_TRAINING_BATCH : REMEDY_BATCH, COST_SPEED, batch);
    if (all->facts & LOG_FACT_SEQUENCES)
        shrink_step(all, REMEDY_SHORTER, COST_METHOD, LEFT_BY_SMALLER_INPUTS);
    if (all->facts & LOG_FACT_IMAGES)
        shrink_step(all, REMEDY_SMALLER_IMAGES, COST_METHOD, LEFT_BY_SMALLER_INPUTS);
    if (all->facts && !(all->facts & LOG_FACT_HALF))
        shrink_step(all, REMEDY_HALF_ACTIVATIONS, COST_METHOD, LEFT_BY_HALF_PRECISION);
}

/* ---- The model ---- */

static void propose_copies(struct proposals *all)
{
    const struct breakdown *held = all->held;
    uint64_t copies = held->walk ? walk_trait(held->walk, LOG_TRAIT_COPIES)->count : 0;
    uint64_t bytes = held->traits[LOG_TRAIT_COPIES];
    if (copies > 1)
        offer(all, lasting(CAUSE_MODEL, REMEDY_FEWER_COPIES, COST_LITTLE, bytes - bytes / copies));
    offer(all, lasting(CAUSE_MODEL, REMEDY_COPY_ON_HOST, COST_NUMBERS, bytes));

    /* If a compiled function returns about as much as the job holds, it is making a second copy of
     * the job's state. */
    uint64_t request = all->demand->request;
    if (framework_shows(held->refusal->stack, SIGN_RESULTS) && request >= held->total / 2 &&
        request <= held->total + held->total / NOTICEABLE)
        offer(all, lasting(CAUSE_MODEL, REMEDY_DONATE, COST_NOTHING, request));

    /* If FSDP treats the whole model as one unit, each pass gathers all its weights and gradients
     * at once. */
    if (all->facts & LOG_FACT_ONE_SHARD && held->gathered)
        offer(all,
              lasting(CAUSE_MODEL, REMEDY_SHARD_LAYERS, COST_NOTHING, held->gathered + request));
}

/* Each of these three remedies gives up more of what training keeps beside the weights. The
 * optimiser's scratch counts against the step's peak only if the refusal came during the update. */
static void propose_less_state(struct proposals *all, uint64_t state, uint64_t gradients)
{
    uint64_t scratch = all->demand->to_come.scratch;
    uint64_t scratch_now = all->held->phase == PHASE_OPTIMIZER ? scratch : 0;
    offer(all, (struct proposal){CAUSE_MODEL, REMEDY_NO_SCRATCH, COST_LITTLE, scratch_now, scratch,
                                 scratch});
    if (state)
        offer(all, (struct proposal){CAUSE_MODEL, REMEDY_LESS_STATE, COST_METHOD,
                                     state + scratch_now, .off_update = state + scratch});
    if (gradients)
        offer(all, (struct proposal){CAUSE_MODEL, REMEDY_FREEZE, COST_TASK,
                                     state + scratch_now + gradients,
                                     .off_update = state + scratch + gradients});
}

/* Where no walk says otherwise, the weights are taken to be in float32. */
static bool has_wide_weights(const struct proposals *all)
{
    const struct breakdown *held = all->held;
    uint64_t wide = held->walk ? held->traits[LOG_TRAIT_WIDE] : held->roles[LOG_TENSOR_WEIGHTS];
    return wide > held->roles[LOG_TENSOR_WEIGHTS] / 2 ||
           (held->walk && !held->walk->holders.count) ||
           (held->phase == PHASE_BUILD && !(all->facts & LOG_FACT_HALF));
}

static void propose_model(struct proposals *all)
{
    const struct breakdown *held = all->held;
    uint64_t model = all->demand->model;
    uint64_t state = held->roles[LOG_TENSOR_OPTIMIZER] + all->demand->to_come.optimizer;
    uint64_t gradients = held->roles[LOG_TENSOR_GRADIENTS] + all->demand->to_come.gradients;
    propose_less_state(all, state, gradients);

    /* Under autocast the weights are already used in half precision, through copies. Halving the
     * frozen ones then changes no result, and saves those copies too. */
    uint64_t frozen = held->traits[LOG_TRAIT_FROZEN] / 2;
    uint64_t casts = held->traits[LOG_TRAIT_CASTS];
    if (frozen && gradients)
        offer(all,
              (struct proposal){CAUSE_MODEL, REMEDY_HALF_FROZEN, casts ? COST_LITTLE : COST_NUMBERS,
                                frozen + casts, frozen, frozen + casts});
    if (has_wide_weights(all))
        offer(all, (struct proposal){CAUSE_MODEL, REMEDY_HALF_WEIGHTS,
                                     gradients || state ? COST_START_OVER : COST_NUMBERS, model / 2,
                                     .off_update = model / 2});
    offer(all, (struct proposal){CAUSE_MODEL, REMEDY_SMALLER_MODEL, COST_LAST_RESORT, model,
                                 .off_update = model});
}

/* ---- The choice ---- */

static const struct proposal none;

/* Whether the remedy makes the tensors smaller. Those can then use the pool's idle gaps, which the
 * refused one could not. */
static bool makes_smaller(const struct proposal *proposal)
{
    return proposal->remedy == REMEDY_PIECES || proposal->remedy == REMEDY_BATCH ||
           proposal->remedy == REMEDY_TRAINING_BATCH;
}

static bool fits(const struct demand *demand, const struct proposal *a, const struct proposal *b)
{
    uint64_t idle = makes_smaller(a) || makes_smaller(b) ? demand->idle : 0;
    return a->off_step + b->off_step + idle >= demand->step_lack &&
           a->off_update + b->off_update >= demand->update_lack;
}

static bool is_better(const struct proposal *a, const struct proposal *b)
{
    return !b->cause || a->cost < b->cost || (a->cost == b->cost && most_of(a) > most_of(b));
}

/* Two changes are more to ask of a user than one, so a pair costs one level more than its dearer
 * half. Both halves must be needed. They must also have different causes, or they would count the
 * same bytes twice. */
static void try_pairs(const struct proposals *all, struct choice *choice)
{
    unsigned least = choice->is_enough ? choice->first.cost : ~0U;
    for (const struct proposal *a = all->list; a < all->list + all->count; a++) {
        for (const struct proposal *b = all->list; b < all->list + all->count; b++) {
            if (a->cause == b->cause || !is_better(a, b) || b->cost + 1U >= least ||
                !fits(all->demand, a, b) || fits(all->demand, b, &none))
                continue;
            least = b->cost + 1U;
            bool is_larger = most_of(a) >= most_of(b) / 2;
            *choice = (struct choice){is_larger ? *a : *b, is_larger ? *b : *a, .is_enough = true};
        }
    }
}

struct choice proposal_choose(const struct breakdown *held, const struct demand *demand)
{
    struct proposals all = {held, demand, .facts = held->walk ? held->walk->facts.flags : 0};
    propose_pile(&all);
    propose_leftovers(&all);
    propose_defragmenting(&all);
    propose_pieces(&all);
    if (demand->is_in_step || framework_shows(held->refusal->stack, SIGN_WHOLE_CALL))
        propose_step(&all);
    propose_copies(&all);
    propose_model(&all);

    struct choice choice = {0};
    const struct proposal *end = all.list + all.count;
    for (const struct proposal *each = all.list; each < end; each++)
        if (fits(demand, each, &none) && is_better(each, &choice.first))
            choice = (struct choice){*each, .is_enough = true};
    try_pairs(&all, &choice);
    for (const struct proposal *each = all.list; each < end; each++) {
        if (!choice.is_enough && most_of(each) > most_of(&choice.first))
            choice.first = *each;
        else if (choice.is_enough && !choice.also.cause && each->cause == choice.first.cause &&
                 each->remedy != choice.first.remedy && choice.first.cost >= COST_SPEED &&
                 each->cost < COST_LAST_RESORT && fits(demand, each, &none) &&
                 is_better(each, &choice.instead))
            choice.instead = *each;
    }
    return choice;
}
