/* racer NAME SEED FOLDER_OF_LIBRARIES
 *
 * Does one thing to its process, at a random instant or many times over, while other threads
 * allocate. It exits with 0 if that went as it would unwrapped; a hang ends in SIGALRM. */
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "e2e/programs/job.h"

enum {
    PATIENCE = 60,
    TURNS = 25,
    WORKERS = 2,
};

static uint64_t chance;
static const char *folder;
static atomic_bool is_done;
static atomic_uint pairs_made;
static pthread_t workers[WORKERS];
static char *const nothing[] = {"/bin/true", NULL};

static unsigned pick(unsigned below)
{
    chance = hash_word(chance, 1);
    return (unsigned)(chance >> 32) % below;
}

/* Each depth is another stack, so new ones keep being recorded. */
static void pair_at(unsigned depth)
{
    CUdeviceptr address;
    if (depth) {
        pair_at(depth - 1);
        return;
    }
    OK(cuMemAlloc_v2(&address, pairs_made % 2 ? 4 * MIB : KIB));
    OK(cuMemFree_v2(address));
    pairs_made++;
}

static void *pairs_until_done(void *unused)
{
    start(0);
    while (!is_done)
        pair_at(pairs_made % 100);
    return unused;
}

static void start_workers(void)
{
    for (int i = 0; i < WORKERS; i++)
        OK(pthread_create(&workers[i], NULL, pairs_until_done, NULL));
}

static void wait_for_pairs(unsigned most)
{
    for (unsigned wanted = pairs_made + 1 + pick(most); pairs_made < wanted;)
        usleep(20);
}

static void beside_workers(void (*work)(void))
{
    start_workers();
    for (int i = 0; i < TURNS; i++) {
        wait_for_pairs(20);
        work();
    }
    is_done = true;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
}

static void reap(pid_t child)
{
    int status;
    SAME(waitpid(child, &status, 0), child);
    SAME(status, 0);
}

static void *load(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    void *library = dlopen(path, RTLD_NOW);
    SAME(library != NULL, true);
    return library;
}

static void in_a_child(void (*work)(void))
{
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE / 2);
        work();
        exit(0);
    }
    reap(child);
}

/* As a data loader does when it imports a module. */
static void load_a_library(void)
{
    load("libnetwork.so");
}

static void become_another_program(void)
{
    execve(nothing[0], nothing, nothing + 1);
    exit(1);
}

static void fork_and_load(void)
{
    in_a_child(load_a_library);
}

static void start_programs(void)
{
    pid_t child;
    in_a_child(become_another_program);
    OK(posix_spawn(&child, nothing[0], NULL, NULL, nothing, nothing + 1));
    reap(child);
    OK(system(""));
    SAME(execv("/nonexistent", nothing), -1);
}

static void use_a_plugin(void)
{
    start(0);
    void *plugin = load(pick(2) ? "libplugin_a.so" : "libplugin_b.so");
    ((void (*)(void))dlsym(plugin, "work"))();
    dlclose(plugin);
}

static pthread_key_t key;

/* It sets itself again, so it also runs after the destructors of keys that were made later. */
static void pair_while_ending(void *value)
{
    pair_at(0);
    if ((uintptr_t)value < PTHREAD_DESTRUCTOR_ITERATIONS - 1)
        pthread_setspecific(key, (char *)value + 1);
}

static void *live_briefly(void *allocates_first)
{
    start(0);
    pthread_setspecific(key, (void *)1);
    if (allocates_first)
        pair_at(3);
    pthread_exit(NULL);
}

static void end_threads(void)
{
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        OK(pthread_create(&threads[i], NULL, live_briefly, (void *)(i % 2)));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

static void forks(void)
{
    beside_workers(fork_and_load);
}

static void spawns(void)
{
    beside_workers(start_programs);
}

static void loads(void)
{
    beside_workers(use_a_plugin);
}

static void ends_threads(void)
{
    OK(pthread_key_create(&key, pair_while_ending));
    beside_workers(end_threads);
}

static void forks_while_cuda_starts(void)
{
    start_workers();
    while (!pairs_made)
        in_a_child(become_another_program);
}

static void execs(void)
{
    start_workers();
    wait_for_pairs(500);
    become_another_program();
}

static void last_pair(void)
{
    start(0);
    pair_at(0);
}

static void exits(void)
{
    atexit(last_pair);
    start_workers();
    wait_for_pairs(500);
}

static void exits_while_cuda_starts(void)
{
    start_workers();
    usleep(pick(2000));
}

static void *outlive_main(void *unused)
{
    wait_for_pairs(500);
    is_done = true;
    return unused;
}

/* The process ends with its last thread, so none of vramcap's may be left. */
static void ends_its_main_thread(void)
{
    pthread_t thread;
    start_workers();
    OK(pthread_create(&thread, NULL, outlive_main, NULL));
    pthread_exit(NULL);
}

static void *do_everything_first(void *unused)
{
    pid_t child;
    start(0);
    pair_at(0);
    SAME(cuMemAlloc_v2(&(CUdeviceptr){0}, 4096 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
    OK(posix_spawn(&child, nothing[0], NULL, NULL, nothing, nothing + 1));
    reap(child);
    for (int i = 0; i < 2000; i++)
        pair_at(0);
    return unused;
}

/* The seed chooses the size, from the smallest that there is. */
static void starts_on_a_small_stack(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    OK(pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN + chance % 16 * 4 * KIB));
    OK(pthread_create(&thread, &attributes, do_everything_first, NULL));
    pthread_join(thread, NULL);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"forks", forks},
        {"spawns", spawns},
        {"loads", loads},
        {"ends_threads", ends_threads},
        {"forks_while_cuda_starts", forks_while_cuda_starts},
        {"execs", execs},
        {"exits", exits},
        {"exits_while_cuda_starts", exits_while_cuda_starts},
        {"ends_its_main_thread", ends_its_main_thread},
        {"starts_on_a_small_stack", starts_on_a_small_stack},
    };
    SAME(count, 4);
    chance = strtoull(arguments[2], NULL, 10);
    folder = arguments[3];
    alarm(PATIENCE);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (strcmp(cases[i].name, arguments[1]) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
