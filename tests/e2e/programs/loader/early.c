/* Uses dlsym and the driver in a constructor that runs before vramcap's own. */
#include "e2e/programs/job.h"

#define FIND(name) ((__typeof__(name) *)dlsym(driver, #name))

__attribute__((constructor)) static void at_load(void)
{
    if (!getenv("EARLY"))
        return;
    printf("%d", dlsym(RTLD_NEXT, "malloc") != NULL);
    printf("%d", dlerror() == NULL);
    printf("%d", dlsym(RTLD_DEFAULT, "no_such_symbol") == NULL);
    printf("%d ", dlerror() != NULL);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    size_t total;
    OK(FIND(cuInit)(0));
    OK(FIND(cuDeviceTotalMem_v2)(&total, 0));
    printf("%zu %d\n", total, dlerror() == NULL);
}
