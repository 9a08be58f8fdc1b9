/* Compaction writes a log again without its short-lived blocks. It promises that a replay of the
 * result never shows more than was held, and is exact at the peaks, at the first and last refusal
 * and at the end. docs/log-format.md lists what survives. */
#ifndef VRAMCAP_COMPACT_H
#define VRAMCAP_COMPACT_H

#include "core/log/compactor.h"

compact_function compact_log;

#endif
