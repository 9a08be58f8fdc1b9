#include "core/base/size.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/util.h"

enum {
    WHOLE_CARD = 1000000000,
    FRACTION_DIGITS = 18,
};

__extension__ typedef unsigned __int128 wide;

struct number {
    uint64_t whole;
    uint64_t fraction;
    uint64_t scale;
};

static bool take_digit(struct span *text, unsigned *digit)
{
    if (!text->length || *text->start < '0' || *text->start > '9')
        return false;
    *digit = (unsigned)(*text->start++ - '0');
    text->length--;
    return true;
}

static bool take_number(struct span *text, struct number *number)
{
    unsigned digit;
    bool found = false;
    *number = (struct number){.scale = 1};
    for (; take_digit(text, &digit); found = true)
        number->whole = add_u64(mul_u64(number->whole, 10), digit);
    if (!text->length || *text->start != '.')
        return found;
    text->start++;
    text->length--;
    for (int places = 0; take_digit(text, &digit); found = true) {
        if (places < FRACTION_DIGITS) {
            number->fraction = number->fraction * 10 + digit;
            number->scale *= 10;
            places++;
        }
    }
    return found;
}

static uint64_t scaled(struct number number, uint64_t unit)
{
    uint64_t part = (uint64_t)((wide)number.fraction * unit / number.scale);
    return add_u64(mul_u64(number.whole, unit), part);
}

static uint64_t unit_of(struct span text)
{
    if (!text.length || span_is(text, "b"))
        return 1;
    struct span rest = {text.start + 1, text.length - 1};
    if (rest.length && !span_is(rest, "b") && !span_is(rest, "i") && !span_is(rest, "ib"))
        return 0;
    static const char *const letters[] = {"k", "m", "g", "t"};
    for (size_t i = 0; i < COUNT_OF(letters); i++)
        if (span_is((struct span){text.start, 1}, letters[i]))
            return KIB << (10 * i);
    return 0;
}

const char *size_parse(struct span text, struct size *size)
{
    *size = (struct size){.bytes = SIZE_NONE};
    text = span_trim(text);
    if (!text.length)
        return "it is empty; write a size such as 4G, or none";
    if (span_is(text, "none"))
        return NULL;
    if (*text.start == '-')
        return "a size cannot be negative";
    if (memchr(text.start, ',', text.length))
        return "a comma is ambiguous; write a decimal point, as in 1.5G";
    struct number number;
    if (!take_number(&text, &number))
        return "it is not a size; write one such as 4G, 512M, 25% or none";

    text = span_trim(text);
    if (span_is(text, "%")) {
        uint64_t share = scaled(number, WHOLE_CARD / 100);
        if (share > WHOLE_CARD)
            return "it is more than 100% of the card";
        size->share = (uint32_t)share;
        return share ? NULL : "it is under 1 MiB; for no limit, write none";
    }
    uint64_t unit = unit_of(text);
    if (!unit)
        return "its unit is not K, M, G, T or %";
    size->bytes = scaled(number, unit);
    if (size->bytes > INT64_MAX)
        return "it is too large";
    if (size->bytes < MIB)
        return "it is under 1 MiB; add a unit, as in 4096M, or write none for no limit";
    return NULL;
}

uint64_t size_on_card(struct size size, uint64_t card)
{
    return size.share ? (uint64_t)((wide)card * size.share / WHOLE_CARD) : size.bytes;
}

struct size_text size_format(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct size_text out;
    unsigned unit = 0;
    while (unit + 1 < COUNT_OF(units) && ((wide)bytes * 2 >> (10 * unit)) >= 2047)
        unit++;
    uint64_t tenths = (uint64_t)((((wide)bytes * 20 >> (10 * unit)) + 1) / 2);
    if (unit == 0 || tenths >= 1000)
        snprintf(out.text, sizeof out.text, "%" PRIu64 " %s",
                 (uint64_t)((((wide)bytes * 2 >> (10 * unit)) + 1) / 2), units[unit]);
    else
        snprintf(out.text, sizeof out.text, "%u.%u %s", (unsigned)tenths / 10,
                 (unsigned)tenths % 10, units[unit]);
    return out;
}
