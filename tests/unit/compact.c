#include "core/compact/compact.h"

#include <errno.h>

#include "unit/logs.h"

enum {
    PAIRS = 20000
};

/* One block lasts throughout, and the peak comes among many that last for an instant. */
static struct compaction churn(struct test_log *log, uint64_t out_max)
{
    log_begin(log, "/project/a.py");
    put_alloc(log, 1, GIB);
    for (int i = 0; i < PAIRS; i++) {
        uint64_t size = i == PAIRS / 3 ? 3 * GIB : 2 * MIB;
        put_alloc(log, 2, size);
        put_free(log, 2, size);
    }
    assert_true(log_file_flush(&log->file));
    struct compaction work = {.in = log->file, .out_max = out_max, .log_max = MIB};
    assert_true(log_file_create_replacement(&work.out, &log->file));
    return work;
}

TEST(a_compacted_log_is_small_and_keeps_the_peak_the_end_and_the_counts)
{
    static struct job job;
    struct test_log log;
    struct compaction work = churn(&log, MIB);
    assert_true(compact_log(&work));
    assert_in_range(work.out.end, 0, log.file.end / 4);
    assert_true(log_file_flush(&work.out) && log_file_finish(&work.out));
    const struct usage *usage = replayed(&log, &job);
    const struct site *site = usage->inventories[LAYER_DRIVER][INVENTORY_PEAK].blocks.items[0].site;
    assert_int_equal(site_bytes_at(site, MOMENT_PEAK), 4 * GIB);
    assert_int_equal(site_bytes_at(site, MOMENT_END), GIB);
    assert_int_equal(site->allocations, PAIRS + 1);
    log_file_discard(&work.out);
    log_end(&log);
}

TEST(a_result_that_does_not_fit_is_an_error)
{
    struct test_log log;
    struct compaction work = churn(&log, KIB);
    assert_false(compact_log(&work));
    assert_int_equal(errno, EFBIG);
    log_file_discard(&work.out);
    log_end(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compacted_log_is_small_and_keeps_the_peak_the_end_and_the_counts),
        cmocka_unit_test(a_result_that_does_not_fit_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
