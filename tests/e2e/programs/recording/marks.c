/* Uses the public header, without linking to the library. */
#include <inttypes.h>

#include "e2e/programs/job.h"
#include "vramcap/vramcap.h"

int main(void)
{
    if (!vramcap_mark) {
        puts("unwrapped");
        return 0;
    }
    vramcap_mark("before CUDA");
    SAME(vramcap_usage(0, NULL, NULL, NULL), -1);
    start(0);
    uint64_t context;
    CUdeviceptr address;
    OK(vramcap_usage(0, &context, NULL, NULL));
    vramcap_mark("busy \033[2J");
    OK(cuMemAlloc_v2(&address, 64 * MIB));
    OK(cuMemFree_v2(address));
    char label[1000] = "";
    vramcap_mark(memset(label, 'x', sizeof label - 1));
    vramcap_mark(NULL);
    uint64_t charged;
    uint64_t peak;
    uint64_t limit;
    SAME(vramcap_usage(99, &charged, &peak, &limit), -1);
    OK(vramcap_usage(0, &charged, &peak, &limit));
    printf("%" PRIu64 " %" PRIu64 " %" PRId64 "\n", charged - context, peak - context,
           (int64_t)limit);
    return 0;
}
