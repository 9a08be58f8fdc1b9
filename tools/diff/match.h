/* Finds which line of one job is which of another: first files, then functions, then the lines in
 * them, and last the lines that moved. What has no likely partner is left with none. */
#ifndef VRAMCAP_MATCH_H
#define VRAMCAP_MATCH_H

#include "diff/outline.h"

void match_outlines(struct outline *a, struct outline *b);

#endif
