/* Lines of the source files that a log names. */
#ifndef VRAMCAP_SOURCE_H
#define VRAMCAP_SOURCE_H

#include <stdint.h>

/* The trimmed text of a line. Null unless the file is source code, can be read by the log's owner,
 * and was last changed by `time`, in nanoseconds since 1970. */
const char *source_line(const char *path, uint32_t number, uint64_t time);

#endif
