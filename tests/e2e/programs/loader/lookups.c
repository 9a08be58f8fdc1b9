/* Prints where symbol lookups lead. It does not link to the driver.
 *   lookups scopes PLUGIN     by RTLD_DEFAULT and RTLD_NEXT, as the driver comes into scope
 *   lookups all DRIVER        every name on standard input, by dlsym and both cuGetProcAddress
 * forms */
#include "e2e/programs/job.h"

static void print_place(const void *address)
{
    Dl_info info = {0};
    if (address)
        dladdr(address, &info);
    const char *file = info.dli_fname ? strrchr(info.dli_fname, '/') : NULL;
    if (address && !info.dli_sname)
        printf(" %s +%tx\n", file ? file + 1 : "-",
               (const char *)address - (const char *)info.dli_fbase);
    else
        printf(" %s %s\n", file ? file + 1 : "-", address ? info.dli_sname : "-");
}

static void try_names(const char *when, void *(*find)(void *, const char *), void *handle)
{
    static const char *const names[] = {"cuMemAlloc_v2",
                                        "cuMemAllocAsync",
                                        "cuDeviceGetName",
                                        "cuNothing",
                                        "nvmlDeviceGetMemoryInfo",
                                        "puts",
                                        "work",
                                        ""};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *address = find(handle, names[i]);
        const char *error = dlerror();
        printf("%s:%s:%s", when, names[i], error ? strrchr(error, '/') + 1 : "");
        print_place(address);
    }
}

static void *find_here(void *handle, const char *name)
{
    return dlsym(handle, name);
}

static void try_scopes(const char *path)
{
    try_names("unloaded", find_here, RTLD_DEFAULT);
    try_names("unloaded next", find_here, RTLD_NEXT);
    try_names("unloaded program", find_here, dlopen(NULL, RTLD_NOW));
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *(*find_there)(void *, const char *) = plugin ? dlsym(plugin, "look_up") : NULL;
    if (!find_there)
        return;
    try_names("local", find_here, RTLD_DEFAULT);
    try_names("local handle", find_here, plugin);
    try_names("local inside", find_there, RTLD_DEFAULT);
    try_names("local inside next", find_there, RTLD_NEXT);
    dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    try_names("global", find_here, RTLD_DEFAULT);
    try_names("global next", find_here, RTLD_NEXT);
}

static void try_versions(void *driver, const char *name)
{
    __typeof__(cuGetProcAddress) *first = dlsym(driver, "cuGetProcAddress");
    __typeof__(cuGetProcAddress_v2) *second = dlsym(driver, "cuGetProcAddress_v2");
    for (cuuint64_t flags = 0; flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM; flags++) {
        void *last[2] = {&last, &last};
        for (int version = 1000; version <= 13990; version += version % 1000 == 90 ? 910 : 10) {
            void *found[2] = {NULL, NULL};
            CUdriverProcAddressQueryResult status = 9;
            CUresult results[] = {first(name, &found[0], version, flags),
                                  second(name, &found[1], version, flags, &status)};
            for (int form = 0; form < 2; form++) {
                if (found[form] != last[form]) {
                    printf("form%d:%s:%d:%d:%u:%u", form, name, version, (int)flags, results[form],
                           status);
                    print_place(last[form] = found[form]);
                }
            }
        }
    }
}

int main(int count, char **arguments)
{
    if (count == 3 && strcmp(arguments[1], "scopes") == 0) {
        try_scopes(arguments[2]);
        return 0;
    }
    void *driver = dlopen(arguments[2], RTLD_NOW);
    for (char name[256]; driver && fgets(name, sizeof name, stdin);) {
        name[strcspn(name, "\n")] = '\0';
        printf("dlsym:%s", name);
        print_place(dlsym(driver, name));
        try_versions(driver, name);
    }
    return !driver;
}
