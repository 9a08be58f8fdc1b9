/* A pool that is far larger than what was ever in it, and JAX's, which we cannot see into. */
#include "diagnosis/findings.h"

#define IDLE_MIN (512 * MIB)

static const struct site *largest_driver_site(const struct usage *usage)
{
    const struct site *largest = NULL;
    TABLE_EACH(struct site, site, &usage->process->sites)
        if (site->usage == usage && site->layer == LAYER_DRIVER &&
            site->kind != LOG_KIND_OVERHEAD &&
            (!largest ||
             site_bytes_at(site, MOMENT_OWN_PEAK) > site_bytes_at(largest, MOMENT_OWN_PEAK)))
            largest = site;
    return largest;
}

/* Its default is 75% of the total, in one block, before any other. */
static void find_jax_preallocation(struct usage *usage, const struct site *site)
{
    uint64_t capacity = usage_capacity(usage);
    uint64_t seen = usage->observed ? usage->card->total : capacity;
    if (!seen || site->largest > seen || site->largest < seen / 100 * 74 ||
        site->largest > seen / 100 * 76)
        return;
    struct finding *finding = finding_add(usage, "preallocation", site->stack);
    finding->text =
        alloc_text("JAX took %s in one block, which is its usual 75%% of the %s that it saw. "
                   "The log cannot tell how much of that it needed.",
                   SIZE_TEXT(site->largest), SIZE_TEXT(seen));
    finding->advice =
        "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or change the share with "
        "XLA_CLIENT_MEM_FRACTION. XLA_PYTHON_CLIENT_ALLOCATOR=platform is slow, but shows "
        "every buffer here.";
    FINDING_EVIDENCE(finding, "reserved", site->largest);
    usage->preallocates = true;
}

void find_idle_pool(struct usage *usage)
{
    const struct site *site = largest_driver_site(usage);
    if (site && usage->framework == FRAMEWORK_JAX)
        find_jax_preallocation(usage, site);
    uint64_t reserved = usage->pool_peak;
    uint64_t needed = usage->layers[LAYER_TENSOR].bytes;
    if (!site || !usage_has_tensors(usage) || usage->has_failed || needed > reserved / 2 ||
        reserved - needed < IDLE_MIN)
        return;
    bool is_up_front = usage->framework == FRAMEWORK_TENSORFLOW && site->largest >= reserved;
    struct finding *finding = finding_add(usage, "idle-pool", site->stack);
    finding->text = alloc_text("%s%s took %s%s, but at most %s of it was ever in use.",
                               usage->framework ? framework_name(usage->framework) : "The job",
                               is_up_front ? "" : "'s pool", SIZE_TEXT(reserved),
                               is_up_front ? " up front, as its pool" : "", SIZE_TEXT(needed));
    finding->advice = is_up_front
                          ? "Set TF_FORCE_GPU_ALLOW_GROWTH=true, and it takes only what it needs."
                      : usage->framework == FRAMEWORK_PYTORCH
                          ? "Give it a lower limit: PyTorch empties its cache before it fails."
                          : "Give it a lower limit, or trim the pool.";
    FINDING_EVIDENCE(finding, "reserved", reserved);
    FINDING_EVIDENCE(finding, "needed", needed);
    usage->pool_is_idle = true;
    usage->preallocates = is_up_front;
}
