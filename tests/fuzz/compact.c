/* A log as the job's own process reads it back: compacted, and passed through the backlog. */
#include "core/compact/compact.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/compact/scan.h"
#include "core/log/backlog.h"
#include "fuzz/rig.h"

static bool hold_back(void *context, struct log_head *head, struct scan_position position)
{
    (void)position;
    struct waiting *record = alloc_zeroed(offsetof(struct waiting, head) + head->size);
    memcpy((char *)record + offsetof(struct waiting, head), head, head->size);
    backlog_add(context, record);
    return true;
}

void fuzz(char *input, size_t size)
{
    struct stat status;
    struct compaction work = {.out_max = MIB, .log_max = 64 * KIB, .is_tight = size % 2};
    if (size < sizeof work.in.header)
        return;
    rig_write("a.vramcap", input, size);
    REQUIRE(stat("a.vramcap", &status) == 0);
    work.in = (struct log_file){.path = "a.vramcap", .inode = status.st_ino, .end = size / 8 * 8};
    memcpy(&work.in.header, input, sizeof work.in.header);
    REQUIRE(log_file_create_replacement(&work.out, &work.in));
    if (compact_log(&work))
        REQUIRE(work.out.end <= work.out_max);
    log_file_discard(&work.out);

    struct scan scan;
    struct backlog backlog = {0};
    REQUIRE(scan_open(&scan, &work.in));
    scan_forward(&scan, hold_back, &backlog);
    scan_close(&scan);
    while (backlog.first)
        backlog_drop(&backlog, backlog.first);
    REQUIRE(backlog.bytes == 0 && table_count(&backlog.keyed) == 0);
}
