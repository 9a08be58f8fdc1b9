/* Follows CuPy's pool when it runs out of memory. The pool cannot be hooked, so we see its arrays
 * only then, through a walk of the Python heap.
 *
 * The pool asks the driver three times before it raises an error: at once, after emptying its
 * cache, and after collecting Python's garbage. We count those attempts. */
#include "charge/charge.h"
#include "frameworks/caller.h"
#include "holders/holders.h"

enum {
    ATTEMPTS = 3
};

static THREAD_LOCAL struct {
    unsigned count;
    int ordinal;
} attempts;

/* Returns whether a request for `bytes` is a further attempt at the one that was last refused. */
static bool is_same_request(uint64_t bytes)
{
    return thread_requests.refused == bytes && attempts.count % ATTEMPTS;
}

enum need cupy_need(const struct refusal *refusal)
{
    return is_same_request(refusal->requested) && attempts.count == ATTEMPTS - 1 ? NEED_NOW
                                                                                 : NEED_LATER;
}

bool cupy_is_retry(const struct refusal *refusal)
{
    attempts.count = 1 + (is_same_request(refusal->requested) ? attempts.count : 0);
    attempts.ordinal = refusal->device->ordinal;
    thread_requests.refused = refusal->requested;
    return attempts.count > 1;
}

void cupy_after_refusal(void)
{
    if (attempts.count == ATTEMPTS)
        holders_at_failure(attempts.ordinal, 0);
}
