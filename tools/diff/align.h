/* Pairs the lines of two versions of a function, keeping their order. It finds the best pairing by
 * what the lines did, their sizes and how far they shifted. A pair is a guess unless every pairing
 * that gives either line to another is clearly worse. */
#ifndef VRAMCAP_ALIGN_H
#define VRAMCAP_ALIGN_H

#include "diff/outline.h"

/* The factors by which several lines' sizes changed together, as with another batch size. */
struct scales {
    struct table votes;
};

/* Pairs by order alone, only to count the factors that this gives. */
void align_vote(const struct source_function *a, const struct source_function *b,
                struct scales *scales);

void align_lines(const struct source_function *a, const struct source_function *b,
                 const struct scales *scales);

/* Whether the sizes are equal, or differ by one of the factors. */
bool align_sizes_agree(const struct source_line *a, const struct source_line *b,
                       const struct scales *scales);

#endif
