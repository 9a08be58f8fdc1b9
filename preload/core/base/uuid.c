#include "core/base/uuid.h"

#include <string.h>

static const char hex[16] = "0123456789abcdef";

static unsigned digit_at(const struct uuid *uuid, unsigned index)
{
    return (unsigned)uuid->bytes[index / 2] >> (index % 2 ? 0 : 4) & 0xfU;
}

unsigned uuid_parse(struct span text, struct uuid *uuid)
{
    *uuid = (struct uuid){0};
    struct span prefix = span_next(&text, "-");
    if (!span_is(prefix, "gpu") && !span_is(prefix, "mig"))
        return 0;
    unsigned digits = 0;
    for (size_t i = 0; i < text.length; i++) {
        int letter = (unsigned char)text.start[i];
        if (letter == '-')
            continue;
        const char *found =
            memchr(hex, letter >= 'A' && letter <= 'F' ? letter | 0x20 : letter, sizeof hex);
        if (!found || digits == UUID_DIGITS)
            return 0;
        uuid->bytes[digits / 2] |= (uint8_t)((found - hex) << (digits % 2 ? 0 : 4));
        digits++;
    }
    return digits;
}

bool uuid_matches(const struct uuid *a, const struct uuid *b, unsigned digits)
{
    for (unsigned i = 0; i < digits; i++)
        if (digit_at(a, i) != digit_at(b, i))
            return false;
    return true;
}

struct uuid_text uuid_format(const char *prefix, const struct uuid *uuid)
{
    struct uuid_text out = {{prefix[0], prefix[1], prefix[2]}};
    char *at = out.text + 3;
    for (unsigned i = 0; i < UUID_DIGITS; i++) {
        if (i == 0 || i == 8 || i == 12 || i == 16 || i == 20)
            *at++ = '-';
        *at++ = hex[digit_at(uuid, i)];
    }
    return out;
}
