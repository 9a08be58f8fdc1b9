#include "core/config/limit_source.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "unit/unit.h"

static const struct limit_source outer = {
    "outer", {"4G", "8G", NULL, "16G"}, "0,1", .no_follow = true};
static const struct limit_source inner = {"inner", {"1G", NULL, NULL, "2G"}, .observe = true};

TEST(a_child_reads_the_sources_that_its_parent_wrote_and_only_appends)
{
    struct limit_sources parent = {0};
    struct limit_sources child;
    limit_sources_add(&parent, &outer);
    char *before = limit_sources_format(&parent);
    limit_sources_add(&parent, &inner);
    char *text = limit_sources_format(&parent);
    assert_true(text_starts(text, before));
    assert_true(limit_sources_parse(&child, text));
    assert_int_equal(child.count, 2);
    assert_string_equal(child.items[0].limits[1], "8G");
    assert_string_equal(child.items[0].visible, "0,1");
    assert_null(child.items[1].visible);
    assert_true(child.items[0].no_follow && child.items[1].observe && !child.items[0].observe);
    free(before);
    free(text);
}

TEST(damaged_text_is_refused)
{
    struct limit_sources sources;
    assert_false(limit_sources_parse(&sources, (char[]){"job:4G+"}));
    assert_false(limit_sources_parse(&sources, (char[]){"job:4G:::::----"}));
}

TEST(empty_and_repeated_sources_take_no_room_and_too_many_are_refused)
{
    struct limit_sources sources = {0};
    char limits[SOURCE_MAX + 1][16];
    assert_true(limit_sources_add(&sources, &(struct limit_source){.job = "empty"}));
    for (int i = 0; i <= SOURCE_MAX; i++) {
        snprintf(limits[i], sizeof limits[i], "%dG", i + 1);
        struct limit_source source = {.job = "job", .limits = {limits[i]}};
        assert_int_equal(limit_sources_add(&sources, &source), i < SOURCE_MAX);
        assert_int_equal(limit_sources_add(&sources, &source), i < SOURCE_MAX);
    }
}

TEST(an_enforced_host_limit_comes_before_a_smaller_one_that_observes)
{
    struct limit_sources sources = {0};
    bool observes;
    limit_sources_add(&sources, &inner);
    assert_int_equal(limit_sources_host_limit(&sources, &observes), 2 * GIB);
    assert_true(observes && !limit_sources_enforce(&sources));
    limit_sources_add(&sources, &outer);
    assert_int_equal(limit_sources_host_limit(&sources, &observes), 16 * GIB);
    assert_true(!observes && limit_sources_enforce_shared(&sources));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_reads_the_sources_that_its_parent_wrote_and_only_appends),
        cmocka_unit_test(damaged_text_is_refused),
        cmocka_unit_test(empty_and_repeated_sources_take_no_room_and_too_many_are_refused),
        cmocka_unit_test(an_enforced_host_limit_comes_before_a_smaller_one_that_observes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
