/* The only ways in which a log's text enters the page. Whatever it holds, it stays text. Its middle
 * is cut out if it has more than `most` bytes. */
#ifndef VRAMCAP_MARKUP_H
#define VRAMCAP_MARKUP_H

#include <stdio.h>

#include "views/json.h"

/* The most bytes that markup_put writes for one. */
#define MARKUP_GROWTH 5

void markup_put(FILE *out, const char *text, size_t most);

/* For the page's data. Null gives JSON's null. */
json_t *markup_json(const char *text, size_t most);

/* The bytes that markup_put_data would write for it. */
size_t markup_size(const json_t *value);

/* Writes it as an element that no browser runs, and frees it. */
void markup_put_data(FILE *out, const char *id, json_t *value);

#endif
