// Throws through frames that were just unwound for a stack, and says whose unwinder it uses.
#include <cstdio>
#include <dlfcn.h>
#include <stdexcept>

extern "C" {
#include "e2e/programs/job.h"
}

namespace model
{
template <typename T> struct Buffer {
    CUdeviceptr address = 0;
    __attribute__((noinline)) explicit Buffer(size_t count)
    {
        if (cuMemAlloc_v2(&address, count * sizeof(T)) != CUDA_SUCCESS)
            throw std::runtime_error("out of memory");
    }
    ~Buffer()
    {
        std::printf("freed %u\n", cuMemFree_v2(address));
    }
};
} // namespace model

int main()
{
    start(0);
    try {
        model::Buffer<float> small(MIB);
        model::Buffer<float> huge(1024 * GIB);
    } catch (const std::exception &error) {
        std::printf("caught %s\n", error.what());
    }
    Dl_info info;
    dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &info);
    std::printf("%s\n", info.dli_fname);
}
