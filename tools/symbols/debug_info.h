/* What libdw and the demangler know of an address. Only the sandbox runs this. */
#ifndef VRAMCAP_DEBUG_INFO_H
#define VRAMCAP_DEBUG_INFO_H

#include "read/sandbox.h"
#include "vramcap/log_format.h"

struct debug_question {
    uint64_t key; /* equal for the same path and identity */
    struct log_module identity;
    uint64_t address;
};

/* Answers a debug_question with the line, function and file of each frame, innermost first; or
 * with nothing, if the file is not the one that the job ran. */
sandbox_work debug_info_describe;

#endif
