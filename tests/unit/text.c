#include "core/base/text.h"

#include "unit/unit.h"

static const char *escaped(const char *text, size_t room, enum escape mode)
{
    static char out[64];
    text_escape(out, room, text, mode);
    return out;
}

TEST(controls_and_broken_utf8_are_escaped_and_the_rest_kept)
{
    assert_string_equal(escaped("größe 模型 😀", 64, ESCAPE_CONTROLS), "größe 模型 😀");
    assert_string_equal(escaped("\033[0m\n\177", 64, ESCAPE_CONTROLS), "\\x1b[0m\\x0a\\x7f");
    assert_string_equal(escaped("\xc2\x9b", 64, ESCAPE_CONTROLS), "\\xc2\\x9b");
    assert_string_equal(escaped("\n\xc0\x80\xed\xa0\x80\xe6", 64, ESCAPE_INVALID),
                        "\n\\xc0\\x80\\xed\\xa0\\x80\\xe6");
}

TEST(a_short_buffer_never_ends_in_half_a_character)
{
    assert_string_equal(escaped("a模", 4, ESCAPE_CONTROLS), "a");
    assert_string_equal(escaped("a\033", 5, ESCAPE_CONTROLS), "a");
}

TEST(a_quoted_word_is_one_word_to_a_shell)
{
    static const char *const cases[][2] = {
        {"/a/b-1.so:c", "/a/b-1.so:c"}, {"", "''"}, {"it's $x", "'it'\\''s $x'"}, {"~", "'~'"}};
    for (size_t i = 0; i < 4; i++) {
        char out[64];
        text_quote(out, cases[i][0]);
        assert_string_equal(out, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_and_broken_utf8_are_escaped_and_the_rest_kept),
        cmocka_unit_test(a_short_buffer_never_ends_in_half_a_character),
        cmocka_unit_test(a_quoted_word_is_one_word_to_a_shell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
