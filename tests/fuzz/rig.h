/* Runs the product on one input after another, each as if in a new process. A target defines
 * `fuzz`, which runs in a scratch folder, and aborts if the product breaks a promise. */
#ifndef TESTS_RIG_H
#define TESTS_RIG_H

#include <stdint.h>

#include "util/alloc.h"

#define REQUIRE(truth) ((truth) ? (void)0 : rig_fail(#truth))

/* A zero follows the input, which the target may change. */
void fuzz(char *input, size_t size);

_Noreturn void rig_fail(const char *promise);
void rig_write(const char *path, const void *bytes, size_t size);

/* Runs `vramcap WORDS`. Its messages must be plain text, and so must its output unless that is a
 * snapshot. What is meant to be JSON must parse. */
void rig_command(const char *words);

void rig_require_plain(struct span text);

#endif
