/* CSV on standard output, in which no cell can become a formula. A row is a JSON object of texts,
 * numbers, booleans and nulls. Both functions free it. */
#ifndef VRAMCAP_CSV_H
#define VRAMCAP_CSV_H

#include <jansson.h>

/* Prints the keys. */
void csv_heading(json_t *row);

void csv_row(json_t *row);

#endif
