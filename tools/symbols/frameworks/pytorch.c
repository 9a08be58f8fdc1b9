#include "symbols/framework.h"

/* The last name before `method` in a function that starts with `space`, or null. */
static const char *class_of(const char *function, const char *space, const char *method)
{
    const char *end = function && text_starts(function, space) ? strchr(function, '(') : NULL;
    if (!end || (size_t)(end - function) < strlen(space) + strlen(method))
        return NULL;
    end -= strlen(method);
    if (!text_starts(end, method))
        return NULL;
    const char *start = end;
    while (start[-1] != ':')
        start--;
    return alloc_text("%.*s", (int)(end - start), start);
}

/* Operations call each other, and the outermost is the one that the user called. In a backward
 * pass the autograd node's name says more than the operations that it runs. */
static const char *operation(const struct frames *frames)
{
    for (size_t i = frames->list.count; i--;) {
        const char *function = frames->list.items[i].function;
        const char *node = class_of(function, "torch::autograd::", "::apply");
        if (node)
            return node;
        const char *op = class_of(function, "at::_ops::", "::call");
        if (op)
            return alloc_text("aten::%s", op);
    }
    return NULL;
}

/* The autograd engine's own threads have no Python frames, but for what they call back. */
static const struct phase_rule phase_rules[] = {
    {"/torch/autograd/", NULL, PHASE_BACKWARD, true},
    {"/torch/utils/checkpoint.py", NULL, PHASE_BACKWARD, true},
    {"/torch/nn/modules/module.py", "_wrapped_call_impl", PHASE_FORWARD, false},
    {"/torch/nn/modules/module.py", "_call_impl", PHASE_FORWARD, false},
    {"", "forward", PHASE_FORWARD, false},
    {"", "training_step", PHASE_FORWARD, false},
    {"/torch/nn/modules/module.py", "_apply", PHASE_BUILD, false},
    {"/torch/nn/modules/", "__init__", PHASE_BUILD, false},
    {"", "from_pretrained", PHASE_BUILD, false},
    {"/torch/optim/", NULL, PHASE_OPTIMIZER, false},
    {"", "closure", PHASE_OTHER, false},
    {"/torch/serialization.py", NULL, PHASE_COPY, false},
    {"/safetensors/", NULL, PHASE_COPY, false},
    {"/copy.py", "deepcopy", PHASE_COPY, false},
    {0},
};

static const char *advice_on(const char *cause, const struct stack *stack)
{
    static const char joining[] =
        "Joining copies all the parts. Fill one tensor in place, or join them on the host.";
    static const struct {
        const char *cause;
        const char *operation; /* its start, or */
        const char *library;   /* the end of its file */
        const char *advice;
    } advices[] = {
        {"kept", NULL, "transformers/trainer_pt_utils.py",
         "Trainer gathers every prediction on the GPU. Set eval_accumulation_steps, or shrink them "
         "with preprocess_logits_for_metrics."},
        {"activations", NULL, "transformers/loss/loss_utils.py",
         "The loss copies the logits in full precision, which checkpointing does not avoid. Lower "
         "per_device_train_batch_size, or shorten the sequences."},
        {"one-request", "aten::index", NULL,
         "Indexing by a tensor copies what it selects. Index in smaller pieces, or use a slice, "
         "which is a view."},
        {"one-request", "aten::repeat", NULL, "Repeating copies. Use expand, which is a view."},
        {"one-request", "aten::cat", NULL, joining},
        {"one-request", "aten::stack", NULL, joining},
    };
    for (size_t i = 0; i < COUNT_OF(advices); i++)
        if (strcmp(cause, advices[i].cause) == 0 &&
            (advices[i].operation
                 ? stack->op && text_starts(stack->op, advices[i].operation)
                 : stack->library && text_ends(stack->library->file, advices[i].library)))
            return advices[i].advice;
    return NULL;
}

static bool is_optimizer_state(const struct stack *stack)
{
    LIST_EACH(frame, stack->frames.list)
        if (frame->is_python && strcmp(frame->function, "_init_group") == 0)
            return true;
    return stack->op &&
           (text_starts(stack->op, "aten::zeros") || text_starts(stack->op, "aten::clone"));
}

static bool is_pool_segment(const struct stack *stack)
{
    LIST_EACH(frame, stack->frames.list)
        if (frame->module && text_starts(text_file_name(frame->module), "libc10_cuda"))
            return true;
    return false;
}

const struct framework framework_pytorch = {
    .name = "PyTorch",
    .paths = {"/libc10", "-packages/torch/"},
    .has_pool = true,
    .has_tensor_layer = true,
    .operation = operation,
    .phase_rules = phase_rules,
    .is_optimizer_state = is_optimizer_state,
    .is_pool_segment = is_pool_segment,
    .advice_on = advice_on,
    .advice.fragmentation = "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    .advice.growth =
        "Keep .item() or .detach().cpu() instead, or drop each one when it is done with.",
    .advice.graph_in_training = "Keep .item() or .detach().cpu() instead, so that each step's "
                                "graph can go; or .detach(), for a state that the next step needs.",
    .advice.graph_in_evaluation =
        "Evaluate under torch.no_grad(), or keep .item() or .detach().cpu(). If these passes do "
        "need gradients, call backward() in each.",
    .advice.slice = "Keep a .clone() of the slice, which lets the rest go.",
    .advice.activations = "Use a smaller batch or shorter sequences; gradient accumulation makes "
                          "up for the batch. Or use activation checkpointing, or bfloat16.",
    .advice.activations_in_evaluation =
        "If no backward pass follows, run it under torch.no_grad(). Otherwise use a smaller batch.",
    .advice.optimizer_scratch = "Give the optimiser fused=True or foreach=False, which need no "
                                "scratch copy of all the weights.",
    .advice.idle_pool = "Give it a lower limit: PyTorch empties its cache before it fails.",
    .advice.own_limit = "Look for a call such as torch.cuda.set_per_process_memory_fraction.",
};
