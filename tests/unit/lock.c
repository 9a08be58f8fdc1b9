#ifndef CHECK_LOCKS
#define CHECK_LOCKS
#endif
#include "core/base/lock.c" /* NOLINT(bugprone-suspicious-include): built here with its checks */

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit/unit.h"
#include "util/child.h"

static int take_both(const void *context, int output)
{
    const enum lock_rank *ranks = context;
    struct lock first = LOCK_INIT(ranks[0]);
    struct lock second = LOCK_INIT(ranks[1]);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    dup2(output, STDERR_FILENO);
    for (int round = 0; round < 2; round++) {
        lock_take(&first);
        lock_take(&second);
        lock_give(&second);
        lock_give(&first);
    }
    return 0;
}

static int status_of(enum lock_rank first, enum lock_rank second)
{
    char said[4096];
    enum lock_rank ranks[] = {first, second};
    return child_run((struct child){take_both, ranks, said, sizeof said, 0});
}

TEST(locks_may_be_taken_in_rising_order)
{
    assert_int_equal(status_of(LOCK_ACCOUNT, LOCK_LOG), 0);
}

TEST(a_lock_of_the_same_or_a_lower_rank_aborts)
{
    assert_int_equal(WTERMSIG(status_of(LOCK_LOG, LOCK_ACCOUNT)), SIGABRT);
    assert_int_equal(WTERMSIG(status_of(LOCK_LOG, LOCK_LOG)), SIGABRT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(locks_may_be_taken_in_rising_order),
        cmocka_unit_test(a_lock_of_the_same_or_a_lower_rank_aborts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
