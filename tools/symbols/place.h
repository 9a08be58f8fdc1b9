/* Which frames of a stack are the user's own, and which of them to show. */
#ifndef VRAMCAP_PLACE_H
#define VRAMCAP_PLACE_H

#include "symbols/stacks.h"

/* Names installed packages that are the user's own, with commas or spaces between. */
#define PLACE_OWN_VARIABLE "VRAMCAP_OWN"

/* Sets `is_user` in its Python frames, and then its place, library line and module class. */
void place_choose(struct stack *stack);

/* The notebook cell that a stack began in, as its file; or null. */
const char *place_cell(const struct stack *stack);

#endif
