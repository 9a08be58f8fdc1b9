#include "simulator/card.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    atomic_int used;
    struct card_tenant tenants[CARD_TENANTS];
} * state;
static struct card_tenant *own;
static char *path;
static uint64_t totals[CARD_MAX];
static int count;

uint64_t card_setting(const char *name, uint64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

bool card_open(void)
{
    const char *wanted = getenv("CUDASIM_STATE");
    int file = state || !wanted ? -1 : open(wanted, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0)
        return state != NULL;
    void *map = MAP_FAILED;
    if (lseek(file, 0, SEEK_END) == sizeof *state || ftruncate(file, sizeof *state) == 0)
        map = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (map == MAP_FAILED)
        return false;
    path = strdup(wanted);
    char *sizes = getenv("CUDASIM_GPUS");
    for (sizes = sizes ? sizes : "16384,16384"; *sizes && count < CARD_MAX; sizes += *sizes != '\0')
        totals[count++] = strtoull(sizes, &sizes, 10) * MIB;
    state = map;
    return true;
}

int card_count(void)
{
    return count;
}

uint64_t card_total(int card)
{
    return totals[card];
}

struct uuid card_uuid(int card)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    uint64_t halves[] = {hash_word(hash_text(1, host), (uint64_t)card),
                         hash_word(2, (uint64_t)card)};
    struct uuid uuid;
    memcpy(uuid.bytes, halves, sizeof halves);
    return uuid;
}

static struct flock lock_of(const struct card_tenant *tenant)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = tenant - state->tenants, .l_len = 1};
}

/* The lock is kept by a mapping, so that the job cannot close it. */
struct card_tenant *card_enter(void)
{
    int file = own ? -1 : open(path, O_RDWR | O_CLOEXEC);
    for (int i = 0; file >= 0 && !own && i < CARD_TENANTS; i++) {
        struct flock lock = lock_of(&state->tenants[i]);
        if (fcntl(file, F_OFD_SETLK, &lock) != 0)
            continue;
        madvise(mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0), 1, MADV_DONTFORK);
        own = &state->tenants[i];
        own->pid = 0;
        memset(own->shares, 0, sizeof own->shares);
        own->pid = getpid();
        for (int used = state->used; used <= i;)
            atomic_compare_exchange_weak(&state->used, &used, i + 1);
    }
    if (file >= 0)
        close(file);
    return own;
}

struct card_tenant *card_next_tenant(struct card_tenant *previous)
{
    struct card_tenant *tenant = previous ? previous + 1 : state->tenants;
    int file = open(path, O_RDWR | O_CLOEXEC);
    for (; tenant < state->tenants + state->used; tenant++) {
        struct flock lock = lock_of(tenant);
        int pid = tenant->pid;
        if (pid && (fcntl(file, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK))
            break;
        atomic_compare_exchange_strong(&tenant->pid, &pid, 0);
    }
    if (file >= 0)
        close(file);
    return tenant < state->tenants + state->used ? tenant : NULL;
}

void card_wait_for_listing(void)
{
    if (!getenv("CUDASIM_LIST_US"))
        return;
    int file = open(path, O_RDWR | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK, .l_start = CARD_TENANTS, .l_len = 1};
    fcntl(file, F_OFD_SETLKW, &lock);
    temper_wait(DELAY_LIST);
    lock.l_type = F_UNLCK; /* closing would not do, if another thread has forked meanwhile */
    fcntl(file, F_OFD_SETLK, &lock);
    if (file >= 0)
        close(file);
}

uint64_t card_used(int card)
{
    uint64_t used = 0;
    for (struct card_tenant *tenant = NULL; (tenant = card_next_tenant(tenant));)
        used += tenant->shares[card].resident + tenant->shares[card].managed;
    return used;
}

static uint64_t resident_on(int card)
{
    uint64_t resident = 0;
    for (int i = 0; i < state->used; i++)
        resident += state->tenants[i].pid ? state->tenants[i].shares[card].resident : 0;
    return resident;
}

bool card_take(int card, uint64_t bytes, bool is_managed)
{
    struct card_share *share = &own->shares[card];
    if (!is_managed && add_u64(resident_on(card), bytes) > totals[card]) {
        card_used(card); /* drops the dead */
        if (add_u64(resident_on(card), bytes) > totals[card])
            return false;
    }
    *(is_managed ? &share->managed : &share->resident) += bytes;
    share->peak = max_u64(share->peak, share->resident + share->managed);
    return true;
}

void card_give(int card, uint64_t bytes, bool is_managed)
{
    *(is_managed ? &own->shares[card].managed : &own->shares[card].resident) -= bytes;
}
