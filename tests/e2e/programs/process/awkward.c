/* Programs that do awkward but legal things. Each prints what it sees, and must print the same
 * wrapped and unwrapped. `awkward NAME [FOLDER OF LIBRARIES]`. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "e2e/programs/job.h"

static const char *folder;
static CUcontext context;

static void pair(void)
{
    CUdeviceptr address;
    OK(cuMemAlloc_v2(&address, 4 * MIB));
    OK(cuMemFree_v2(address));
}

static void pairs(void)
{
    for (int i = 0; i < 5000; i++)
        pair();
}

static void keeps_errno(void)
{
    CUdeviceptr address;
    int changed = 0;
    for (int i = 0; i < 5000; i++) {
        errno = EDOM;
        pair();
        changed += errno != EDOM;
    }
    errno = EDOM;
    CUresult result = cuMemAlloc_v2(&address, 4096 * GIB);
    printf("%d %u %d\n", changed, result, errno == EDOM);
}

static void keeps_dlerror(void)
{
    SAME(dlsym(RTLD_DEFAULT, "no_such_symbol"), NULL);
    pairs();
    const char *error = dlerror();
    printf("%d\n", error && strstr(error, "no_such_symbol"));
}

static void keeps_signals(void)
{
    pairs();
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("%d%d%d ", action.sa_handler == SIG_DFL, action.sa_handler == SIG_IGN,
               sigismember(&mask, number));
    }
}

/* Machine code with a frame pointer that leads nowhere, and no unwind data. */
static void calls_from_generated_code(void)
{
#ifdef __x86_64__
    /* push %rbp; mov %rsi,%rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    /* stp x29,x30,[sp,#-16]!; mov x29,x1; blr x0; ldp x29,x30,[sp],#16; ret */
    static const uint32_t code[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *pages = mmap(NULL, 128 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(pages, code, sizeof code);
    __builtin___clear_cache(pages, pages + sizeof code);
    mprotect(pages, 64 * KIB, PROT_READ | PROT_EXEC);
    mprotect(pages + 64 * KIB, 64 * KIB, PROT_NONE);
    const uintptr_t frames[] = {(uintptr_t)&frames, 8, (uintptr_t)pages + 64 * KIB, UINTPTR_MAX - 3,
                                0};
    for (size_t i = 0; i < 2 * COUNT_OF(frames); i++)
        ((void (*)(void (*)(void), uintptr_t))pages)(pair, frames[i % COUNT_OF(frames)]);
}

/* The simulator keeps no descriptor; a real driver would not survive this. */
static void reuses_descriptors(void)
{
    pair();
    for (int descriptor = 2; descriptor < 256; descriptor++)
        close(descriptor);
    for (int descriptor = 2; descriptor < 32; descriptor++) {
        SAME(open("own-file", O_RDWR | O_CREAT | O_CLOEXEC, 0600), descriptor);
        SAME(pwrite(descriptor, "data", 4, 0), 4);
    }
    CUdeviceptr address;
    cuMemAlloc_v2(&address, 4096 * GIB);
    calls_from_generated_code();
    pairs();
    char text[16] = "";
    off_t moved = 0;
    for (int descriptor = 2; descriptor < 32; descriptor++)
        moved += lseek(descriptor, 0, SEEK_CUR);
    printf("%zd %s %ld %d\n", pread(2, text, sizeof text - 1, 0), text, (long)moved, dup(1));
}

static void has_a_broken_stderr(void)
{
    int ends[2];
    OK(pipe(ends));
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
    CUdeviceptr address;
    sigset_t pending;
    printf("%u\n", cuMemAlloc_v2(&address, 4096 * GIB));
    sigpending(&pending);
    printf("%d\n", sigismember(&pending, SIGPIPE));
}

static void *on_thread(void *work)
{
    OK(cuCtxSetCurrent(context));
    ((void (*)(void))work)();
    return NULL;
}

static void run_thread(void (*work)(void), size_t stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    OK(pthread_create(&thread, &attributes, on_thread, (void *)work));
    pthread_join(thread, NULL);
}

static void has_small_stacks(void)
{
    for (size_t size = 32 * KIB; size <= 96 * KIB; size += 4 * KIB) {
        run_thread(calls_from_generated_code, size);
        run_thread(has_a_broken_stderr, size);
    }
}

/* A pending cancellation must not strike while one of our locks is held. */
static void work_while_cancelled(void)
{
    pthread_cancel(pthread_self());
    pairs();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    puts("finished");
}

static void is_cancelled(void)
{
    run_thread(work_while_cancelled, MIB);
    pair();
}

static void uses_a_coroutine(void)
{
    static char stack[256 * KIB];
    ucontext_t outer;
    ucontext_t inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, pair, 0);
    swapcontext(&outer, &inner);
}

static void use_plugin(char letter)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/libplugin_%c.so", folder, letter);
    void *plugin = dlopen(path, RTLD_NOW);
    SAME(plugin != NULL, true);
    ((void (*)(void))dlsym(plugin, "work"))();
    dlclose(plugin);
}

static void replaces_a_library(void)
{
    use_plugin('a');
    use_plugin('b');
}

static atomic_bool is_done;

static void pairs_until_done(void)
{
    while (!is_done)
        pair();
}

static void beside_allocations(void (*work)(void))
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, on_thread, (void *)pairs_until_done));
    for (int i = 0; i < 40; i++)
        work();
    is_done = true;
    pthread_join(thread, NULL);
}

static void loads_while_allocating(void)
{
    beside_allocations(replaces_a_library);
}

static void fork_once(void)
{
    CUdeviceptr address;
    int status;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        exit((int)cuMemAlloc_v2(&address, MIB));
    waitpid(child, &status, 0);
    printf("%d ", WEXITSTATUS(status));
}

static void forks_while_allocating(void)
{
    beside_allocations(fork_once);
}

static void exits_while_allocating(void)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, on_thread, (void *)pairs_until_done));
    pairs();
}

int main(int count, char **arguments)
{
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(keeps_errno),
                 CASE(keeps_dlerror),
                 CASE(keeps_signals),
                 CASE(calls_from_generated_code),
                 CASE(reuses_descriptors),
                 CASE(has_a_broken_stderr),
                 CASE(has_small_stacks),
                 CASE(is_cancelled),
                 CASE(uses_a_coroutine),
                 CASE(replaces_a_library),
                 CASE(loads_while_allocating),
                 CASE(forks_while_allocating),
                 CASE(exits_while_allocating)};
    folder = count > 2 ? arguments[2] : ".";
    context = start(0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (strcmp(cases[i].name, arguments[1]) == 0) {
            cases[i].run();
            puts("done");
            return 0;
        }
    }
    return 2;
}
