/* Optional calls for jobs that know about vramcap. Nothing needs linking: the symbols are weak, so
 * they are null when the job is not wrapped.
 *
 *     if (vramcap_mark)
 *         vramcap_mark("epoch 3");
 */
#ifndef VRAMCAP_H
#define VRAMCAP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VRAMCAP_NO_LIMIT UINT64_MAX

/* Puts a label on the timeline. Up to 255 bytes of it are kept. Any thread may call it. */
__attribute__((weak, visibility("default"))) void vramcap_mark(const char *label);

/* Gives this process's charge on a CUDA device, its peak, and the smallest enforced limit, in
 * bytes. Any of the pointers may be null. Returns 0, or -1 if CUDA has not started or has no such
 * device. */
__attribute__((weak, visibility("default"))) int vramcap_usage(int device, uint64_t *charged,
                                                               uint64_t *peak, uint64_t *limit);

#ifdef __cplusplus
}
#endif

#endif
