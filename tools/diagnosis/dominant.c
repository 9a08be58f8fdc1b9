/* One allocation that is most of the peak. */
#include "core/base/text.h"
#include "diagnosis/findings.h"

#define DOMINANT_MIN (256 * MIB)

static const char *advice_for(const char *op)
{
    static const struct {
        const char *start;
        const char *advice;
    } advices[] = {
        {"aten::index",
         "Indexing by a tensor copies what it selects. Index in smaller pieces, or use a "
         "slice, which is a view."},
        {"aten::repeat", "Repeating copies. Use expand, which is a view."},
        {"aten::cat",
         "Joining copies all the parts. Fill one tensor in place, or join them on the host."},
        {"aten::stack",
         "Joining copies all the parts. Fill one tensor in place, or join them on the host."},
    };
    for (size_t i = 0; op && i < COUNT_OF(advices); i++)
        if (text_starts(op, advices[i].start))
            return advices[i].advice;
    return "If it is larger than you meant, check its shape and type, or work on it in pieces.";
}

void find_dominant_allocation(struct usage *usage)
{
    enum layer_id layer = usage_inner_layer(usage);
    if (usage_is_opaque(usage))
        return; /* it would be the pool */
    uint64_t peak = usage->layers[layer].bytes;
    const struct site *site = usage->biggest_at_peak[layer].site;
    uint64_t bytes = usage->biggest_at_peak[layer].size;
    if (bytes < DOMINANT_MIN || bytes <= peak / 2)
        return;
    struct finding *finding = finding_add(usage, "dominant-allocation", site->stack);
    finding->text =
        alloc_text("One allocation of %s, from %s, was %.0f%% of the %s in use at the peak.",
                   SIZE_TEXT(bytes), phrase_origin(site->stack, usage->process),
                   100.0 * (double)bytes / (double)max_u64(peak, bytes), SIZE_TEXT(peak));
    finding->advice = advice_for(site->stack->op);
    FINDING_EVIDENCE(finding, "bytes", bytes);
    FINDING_EVIDENCE(finding, "peak", peak);
}
