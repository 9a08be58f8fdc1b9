#include "analysis/stacks.h"

#include "analysis/framework.h"
#include "base/text.h"

struct named {
    struct entry entry; /* the key is the stack's hash */
    struct stack stack;
};

static struct table named_stacks;

bool stack_tree_has(const struct stack_tree *tree, uint32_t id)
{
    return id <= tree->nodes.count;
}

uint64_t stack_tree_hash(const struct stack_tree *tree, uint32_t id)
{
    return id ? tree->nodes.items[id - 1].hash : 0;
}

static const char *text_of(const struct stack_tree *tree, uint32_t id)
{
    return id && id <= tree->texts.count ? tree->texts.items[id - 1] : NULL;
}

static bool add_node(struct stack_tree *tree, uint32_t id, struct node node)
{
    if (id != tree->nodes.count + 1 || node.parent >= id)
        return false;
    node.depth = node.parent ? tree->nodes.items[node.parent - 1].depth + 1 : 1;
    node.hash = hash_word(stack_tree_hash(tree, node.parent), node.hash);
    if (node.depth > LOG_STACK_MAX)
        return false;
    LIST_ADD(tree->nodes, node);
    return true;
}

static bool add_native(struct stack_tree *tree, const struct log_native_frame *body)
{
    if (!body || body->module > tree->binaries.count)
        return false;
    struct node node = {.parent = body->parent, .type = LOG_NATIVE_FRAME, .address = body->address};
    node.binary = body->module ? tree->binaries.items[body->module - 1] : NULL;
    node.hash = hash_word(node.binary ? symbols_binary_hash(node.binary) : 0, node.address);
    return add_node(tree, body->id, node);
}

static bool add_python(struct stack_tree *tree, const struct log_python_frame *body)
{
    if (!body)
        return false;
    struct node node = {.parent = body->parent,
                        .type = LOG_PYTHON_FRAME,
                        .file = text_of(tree, body->file),
                        .function = text_of(tree, body->function),
                        .line = body->line};
    if (!node.file || !node.function)
        return false;
    node.hash = hash_text(hash_text(node.line, node.file), node.function);
    return add_node(tree, body->id, node);
}

static bool add_op(struct stack_tree *tree, const struct log_op_frame *body)
{
    if (!body || !text_of(tree, body->name))
        return false;
    struct node node = {.parent = body->parent,
                        .type = LOG_OP_FRAME,
                        .function = text_of(tree, body->name),
                        .file = text_of(tree, body->shape)};
    node.hash = hash_text(hash_text(LOG_OP_FRAME, node.file ? node.file : ""), node.function);
    return add_node(tree, body->id, node);
}

bool stack_tree_add(struct stack_tree *tree, const struct record *record)
{
    if (record->type == LOG_NATIVE_FRAME)
        return add_native(tree, record_body(record, sizeof(struct log_native_frame)));
    if (record->type == LOG_PYTHON_FRAME)
        return add_python(tree, record_body(record, sizeof(struct log_python_frame)));
    if (record->type == LOG_OP_FRAME)
        return add_op(tree, record_body(record, sizeof(struct log_op_frame)));
    if (record->type == LOG_TEXT) {
        const struct log_text *body = (const void *)record->body;
        const char *text = record_text(record, sizeof *body);
        if (!text || body->id != tree->texts.count + 1)
            return false;
        LIST_ADD(tree->texts, must(strdup(text)));
        return true;
    }
    const struct log_module *body = (const void *)record->body;
    const char *path = record_text(record, sizeof *body);
    if (!path || body->id != tree->binaries.count + 1)
        return false;
    LIST_ADD(tree->binaries, symbols_binary(path, body));
    return true;
}

/* Higher is better. A Python line in a library says more than machine code with no source. */
static int rank(const struct frame *frame)
{
    if (frame->is_user)
        return frame->is_python ? 4 : 3;
    return frame->is_python ? 2 : frame->is_in_program;
}

const struct stack *stack_tree_resolve(const struct stack_tree *tree, uint32_t id)
{
    bool is_new;
    struct named *named =
        alloc_entry(&named_stacks, stack_tree_hash(tree, id), sizeof *named, &is_new);
    struct stack *stack = &named->stack;
    if (!is_new)
        return stack;
    for (const struct node *node; id; id = node->parent) {
        node = &tree->nodes.items[id - 1];
        if (node->type == LOG_OP_FRAME)
            *stack = (struct stack){stack->frames, NULL, node->function, node->file};
        else if (node->binary)
            symbols_resolve(node->binary, node->address, &stack->frames);
        else if (node->type == LOG_NATIVE_FRAME)
            LIST_ADD(stack->frames.list, (struct frame){.address = node->address});
        else
            LIST_ADD(stack->frames.list,
                     (struct frame){.is_python = true,
                                    .is_user = !text_is_library_path(node->file),
                                    .function = node->function,
                                    .file = node->file,
                                    .line = node->line});
    }
    LIST_EACH(frame, stack->frames.list)
        if (rank(frame) > (stack->place ? rank(stack->place) : 0))
            stack->place = frame;
    stack->op = stack->op ? stack->op : framework_pytorch_op(&stack->frames);
    return stack;
}

uint64_t stack_place_key(const struct stack *stack)
{
    const struct frame *place = stack ? stack->place : NULL;
    if (!place)
        return 0;
    return place->file ? hash_text(place->line, place->file)
                       : hash_text(place->address, place->module);
}
