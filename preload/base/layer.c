#include "base/layer.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/startup.h"
#include "base/util.h"
#include "vramcap/log_format.h"

/* Each layer is  job:limit:job limit:user limit:host limit:visible:flags+  and empty means unset.
 */
enum {
    FIELD_COUNT = 7
};

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool parse_layer(struct layer *layer, char *text)
{
    const char *fields[FIELD_COUNT];
    for (int i = 0; i < FIELD_COUNT; i++)
        if (!(fields[i] = strsep(&text, ":")))
            return false;
    const char *flags = fields[6];
    *layer = (struct layer){
        .job = fields[0],
        .visible = strchr(flags, 'v') ? fields[5] : NULL,
        .observe = strchr(flags, 'o') != NULL,
        .spare_managed = strchr(flags, 'm') != NULL,
        .no_follow = strchr(flags, 'f') != NULL,
    };
    for (int scope = 0; scope < LAYER_LIMITS; scope++)
        layer->limits[scope] = *fields[1 + scope] ? fields[1 + scope] : NULL;
    return true;
}

bool layers_parse(struct layers *layers, char *text)
{
    layers->count = 0;
    while (*text) {
        char *one = strsep(&text, "+");
        if (!text || layers->count == LAYER_MAX || !parse_layer(&layers->items[layers->count], one))
            return false;
        layers->count++;
    }
    return true;
}

/* Returns the field's length; writes it only if `out` is set. */
static size_t put_field(char *out, size_t used, const char *text, char end)
{
    size_t length = text ? strlen(text) : 0;
    if (out) {
        for (size_t i = 0; i < length; i++)
            out[used + i] = (char)(text[i] == ':' || text[i] == '+' ? '_' : text[i]);
        out[used + length] = end;
    }
    return length + 1;
}

static size_t put_layers(char *out, const struct layers *layers)
{
    size_t used = 0;
    for (int i = 0; i < layers->count; i++) {
        const struct layer *layer = &layers->items[i];
        char flags[] = {layer->visible ? 'v' : '-', layer->observe ? 'o' : '-',
                        layer->spare_managed ? 'm' : '-', layer->no_follow ? 'f' : '-', '\0'};
        used += put_field(out, used, layer->job, ':');
        for (int scope = 0; scope < LAYER_LIMITS; scope++)
            used += put_field(out, used, layer->limits[scope], ':');
        used += put_field(out, used, layer->visible, ':');
        used += put_field(out, used, flags, '+');
    }
    return used;
}

char *layers_format(const struct layers *layers)
{
    char *text = startup_alloc(put_layers(NULL, layers) + 1);
    if (text)
        put_layers(text, layers);
    return text;
}

static bool repeats(const struct layer *a, const struct layer *b)
{
    for (int scope = 0; scope < LAYER_LIMITS; scope++)
        if (!same_text(a->limits[scope], b->limits[scope]))
            return false;
    /* The jobs need not be the same: an equal limit on the outer one covers the inner. */
    return same_text(a->visible, b->visible) && a->observe == b->observe &&
           a->spare_managed == b->spare_managed && a->no_follow == b->no_follow;
}

bool layers_add(struct layers *layers, const struct layer *layer)
{
    if (!layer->limits[0] && !layer->limits[1] && !layer->limits[2] &&
        !layer->limits[LAYER_HOST_LIMIT])
        return true;
    for (int i = 0; i < layers->count; i++)
        if (repeats(&layers->items[i], layer))
            return true;
    if (layers->count == LAYER_MAX)
        return false;
    layers->items[layers->count++] = *layer;
    return true;
}

bool layers_contain(const struct layers *layers, int scope, const char *limit)
{
    for (int i = 0; i < layers->count; i++)
        if (same_text(layers->items[i].limits[scope], limit))
            return true;
    return false;
}

bool layers_enforce(const struct layers *layers)
{
    for (int i = 0; i < layers->count; i++)
        if (!layers->items[i].observe)
            return true;
    return false;
}

bool layers_enforce_shared(const struct layers *layers)
{
    for (int i = 0; i < layers->count; i++) {
        const struct layer *layer = &layers->items[i];
        if (!layer->observe && (layer->limits[LOG_SCOPE_JOB] || layer->limits[LOG_SCOPE_USER]))
            return true;
    }
    return false;
}

bool layers_follow(const struct layers *layers)
{
    for (int i = 0; i < layers->count; i++)
        if (!layers->items[i].no_follow)
            return true;
    return false;
}

bool layers_charge_managed(const struct layers *layers, bool if_none)
{
    /* A layer that only observes must not make an enforced one stricter. */
    bool enforce = layers_enforce(layers);
    for (int i = 0; i < layers->count; i++)
        if (!layers->items[i].spare_managed && !(enforce && layers->items[i].observe))
            return true;
    return layers->count ? false : if_none;
}

uint64_t layers_host_limit(const struct layers *layers, bool *observes)
{
    uint64_t smallest[2] = {SIZE_NONE, SIZE_NONE};
    for (int i = 0; i < layers->count; i++) {
        const struct layer *layer = &layers->items[i];
        struct size size;
        if (layer->limits[LAYER_HOST_LIMIT] &&
            !size_parse(span_of(layer->limits[LAYER_HOST_LIMIT]), &size))
            smallest[layer->observe] = min_u64(smallest[layer->observe], size.bytes);
    }
    *observes = smallest[false] == SIZE_NONE;
    return smallest[*observes];
}
