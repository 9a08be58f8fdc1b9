#include "account/ledger.h"

enum {
    PAGE_UNITS = LEDGER_PAGE / LEDGER_SMALL_STEP,
    WORD_BITS = 64,
};

struct page {
    struct entry entry; /* the key is its address, with its class in the low bits */
    uintptr_t owner;
    uint16_t gpu;
    uint8_t kind;
    unsigned units_taken;
    uint64_t *taken; /* a bit for each unit; null where it is not known */
};

static struct table blocks[LEDGER_SPACES];
static struct table pages;
static uint64_t serial;

/* Where the gaps lie matters only at a limit, and would be most of the ledger's memory. */
static bool maps_pages;

struct block *ledger_copy(const struct block *model)
{
    struct block *block = malloc(sizeof *block);
    if (block)
        *block = *model;
    return block;
}

enum ledger_space ledger_space_of(enum log_kind kind)
{
    static const uint8_t spaces[LOG_KIND_COUNT] = {
        [LOG_KIND_ARRAY] = LEDGER_ARRAYS, [LOG_KIND_PHYSICAL] = LEDGER_PHYSICAL};
    return spaces[kind];
}

struct table *ledger_blocks(enum ledger_space space)
{
    return &blocks[space];
}

uint64_t ledger_serial(void)
{
    return serial;
}

uint64_t ledger_footprint(uint64_t requested)
{
    return round_up(min_u64(requested, LEDGER_BLOCK_MAX),
                    requested <= LEDGER_SMALL_MAX ? LEDGER_SMALL_STEP : LEDGER_PAGE);
}

bool ledger_shares_pages(const struct block *block)
{
    return block->size <= LEDGER_SMALL_MAX && block->is_charged &&
           (block->kind == LOG_KIND_MEMORY || block->kind == LOG_KIND_MANAGED);
}

/* A page that a stream has freed unseen is still here when its address serves another class. */
static uint64_t page_of(const struct block *block)
{
    uint64_t class = hash_word(block->owner, (uint64_t)block->gpu << 8 | block->kind);
    return (block->entry.key & ~(LEDGER_PAGE - 1)) | (class & (LEDGER_PAGE - 1));
}

static void map_page(struct page *page)
{
    if (maps_pages && !page->taken)
        page->taken = calloc(PAGE_UNITS / WORD_BITS, sizeof *page->taken);
}

static void mark_units(struct page *page, const struct block *block, bool taken)
{
    if (!page->taken)
        return;
    uint64_t first = block->entry.key % LEDGER_PAGE / LEDGER_SMALL_STEP;
    uint64_t units = block->size / LEDGER_SMALL_STEP;
    for (uint64_t end = min_u64(first + units, PAGE_UNITS); first < end;) {
        uint64_t count = min_u64(end - first, WORD_BITS - first % WORD_BITS);
        uint64_t mask = UINT64_MAX >> (WORD_BITS - count) % WORD_BITS << first % WORD_BITS;
        uint64_t *word = &page->taken[first / WORD_BITS];
        *word = taken ? *word | mask : *word & ~mask;
        first += count;
    }
}

static struct page *open_page(const struct block *block)
{
    struct page *page = table_create(&pages, page_of(block), sizeof *page);
    if (!page)
        return NULL;
    page->owner = block->owner;
    page->gpu = block->gpu;
    page->kind = block->kind;
    map_page(page);
    return page;
}

bool ledger_add(struct table *table, struct block *block, uint64_t id, uint64_t *charge)
{
    bool shares = ledger_shares_pages(block);
    *charge = shares ? LEDGER_PAGE : block->is_charged ? block->size : 0;
    block->serial = ++serial;
    if (!table_add(table, &block->entry, id))
        return false;
    if (!shares)
        return true;
    struct page *page = table_find(&pages, page_of(block));
    if (page) {
        *charge = 0;
    } else if (!(page = open_page(block))) {
        table_remove(table, &block->entry);
        return false;
    }
    page->units_taken += (unsigned)(block->size / LEDGER_SMALL_STEP);
    mark_units(page, block, true);
    return true;
}

uint64_t ledger_remove(struct block *block)
{
    table_remove(&blocks[ledger_space_of(block->kind)], &block->entry);
    if (!ledger_shares_pages(block))
        return block->is_charged ? block->size : 0;
    struct page *page = table_find(&pages, page_of(block));
    page->units_taken -= (unsigned)(block->size / LEDGER_SMALL_STEP);
    mark_units(page, block, false);
    if (page->units_taken)
        return 0;
    table_remove(&pages, &page->entry);
    free(page->taken);
    free(page);
    return LEDGER_PAGE;
}

static bool has_run(const struct page *page, uint64_t units)
{
    uint64_t run = 0;
    for (unsigned unit = 0; page->taken && unit < PAGE_UNITS && run < units; unit++)
        run = page->taken[unit / WORD_BITS] >> unit % WORD_BITS & 1 ? 0 : run + 1;
    return run >= units;
}

static void map_all_pages(void)
{
    maps_pages = true;
    TABLE_EACH(struct page, page, &pages)
        map_page(page);
    TABLE_EACH(struct block, block, &blocks[LEDGER_ADDRESSES])
        if (ledger_shares_pages(block))
            mark_units(table_find(&pages, page_of(block)), block, true);
}

bool ledger_has_gap(const struct block *block)
{
    if (!maps_pages)
        map_all_pages();
    uint64_t units = block->size / LEDGER_SMALL_STEP;
    TABLE_EACH(struct page, page, &pages)
        if (page->owner == block->owner && page->gpu == block->gpu && page->kind == block->kind &&
            page->units_taken + units <= PAGE_UNITS && has_run(page, units))
            return true;
    return false;
}
