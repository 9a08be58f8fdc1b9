#include "core/base/size.h"

#include "core/base/util.h"
#include "core/config/limit.h"
#include "unit/unit.h"

static void assert_size(const char *text, uint64_t wanted)
{
    struct size size;
    const char *why = size_parse(span_of(text), &size);
    if (why)
        fail_msg("\"%s\" was refused: %s", text, why);
    assert_int_equal(size_on_card(size, 80 * GIB), wanted);
}

TEST(every_spelling_of_a_unit_is_binary)
{
    static const char *const texts[] = {
        "4G",           "4g",           "4GB",
        "4gb",          "4Gi",          "4GiB",
        "4 GiB",        "4gIb",         "4096M",
        "4194304k",     "4.G",          "004G",
        "4294967296",   "4294967296 B", "4294967296.000000",
        " 4G\r",        "\t4G\r\n",     "\357\273\2774G",
        "4\xc2\xa0GiB", "0.00390625T",  "4.00000000000000000000000001G",
        "5%",           "5.0 %"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_size(texts[i], 4 * GIB);
}

TEST(fractions_shares_and_the_edges_are_exact)
{
    assert_size("0.5G", 512 * MIB);
    assert_size(".5g", 512 * MIB);
    assert_size("0.1G", 107374182);
    assert_size("1M", MIB);
    assert_size("1048576", MIB);
    assert_size("2T", 2048 * GIB);
    assert_size("100%", 80 * GIB);
    assert_size("12.5%", 10 * GIB);
    assert_size("none", SIZE_NONE);
    assert_size(" None\r", SIZE_NONE);
}

TEST(each_bad_size_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {{"lots", "not a size"},
                                           {"G", "not a size"},
                                           {".", "not a size"},
                                           {"inf", "not a size"},
                                           {"-1G", "negative"},
                                           {"4X", "unit"},
                                           {"4GiBs", "unit"},
                                           {"1e9", "unit"},
                                           {"0x100000", "unit"},
                                           {"4 4G", "unit"},
                                           {"1.2.3G", "unit"},
                                           {"1,5G", "comma"},
                                           {"1,048,576", "comma"},
                                           {"16777216T", "too large"},
                                           {"8388608T", "too large"},
                                           {"18446744073709551617", "too large"},
                                           {"101%", "100%"},
                                           {"100.001%", "100%"},
                                           {"", "empty"},
                                           {" \r", "empty"},
                                           {"4096", "1 MiB"},
                                           {"0", "1 MiB"},
                                           {"0G", "1 MiB"},
                                           {"0%", "1 MiB"},
                                           {"1023K", "1 MiB"},
                                           {"1048575", "1 MiB"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct size size;
        const char *why = size_parse(span_of(cases[i][0]), &size);
        if (!why || !strstr(why, cases[i][1]))
            fail_msg("\"%s\" gave \"%s\", not \"%s\"", cases[i][0], why, cases[i][1]);
    }
}

TEST(sizes_print_to_three_figures_and_round_into_the_next_unit)
{
    assert_string_equal(SIZE_TEXT(0), "0 B");
    assert_string_equal(SIZE_TEXT(1023), "1023 B");
    assert_string_equal(SIZE_TEXT(1536), "1.5 KiB");
    assert_string_equal(SIZE_TEXT(100 * MIB - 1), "100 MiB");
    assert_string_equal(SIZE_TEXT(GIB - 1), "1.0 GiB");
    assert_string_equal(SIZE_TEXT(UINT64_MAX), "16.0 EiB");
}

TEST(a_named_gpu_beats_the_general_limit_and_doubt_takes_the_smaller)
{
    struct limit_gpu gpu = {.uuid.bytes = {0xab, 0xcd}, .total = 80 * GIB, .position = 3};
    assert_int_equal(limit_on_gpu("4G, 3=8G", NULL, &gpu), 8 * GIB);
    assert_int_equal(limit_on_gpu("4294967296,0=8G", NULL, &gpu), 4 * GIB);
    assert_int_equal(limit_on_gpu("1=8G,4G", "2,3", &gpu), 8 * GIB);
    assert_int_equal(limit_on_gpu("0=8G", "GPU-abc", &gpu), 8 * GIB);
    assert_int_equal(limit_on_gpu("MIG-ABCD=1G;GPU-abce=2M", NULL, &gpu), GIB);
    assert_int_equal(limit_on_gpu("5=1G", "2,3", &gpu), SIZE_NONE);
    gpu.position = -1;
    assert_int_equal(limit_on_gpu("4G,0=8G,1=2G", NULL, &gpu), 2 * GIB);
    assert_int_equal(limit_on_gpu("4G,0=8G", NULL, &gpu), 4 * GIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_unit_is_binary),
        cmocka_unit_test(fractions_shares_and_the_edges_are_exact),
        cmocka_unit_test(each_bad_size_is_refused_with_its_cause),
        cmocka_unit_test(sizes_print_to_three_figures_and_round_into_the_next_unit),
        cmocka_unit_test(a_named_gpu_beats_the_general_limit_and_doubt_takes_the_smaller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
