/* Reads a command's flags. */
#ifndef VRAMCAP_FLAGS_H
#define VRAMCAP_FLAGS_H

#include <getopt.h>

/* getopt_long, with our own messages. Returns '?' after one, and 'h' for -h and --help.
 * `mode` is "+" to stop at the first word that is no option, or "". */
int flags_next(int count, char **arguments, const char *mode, const struct option *options);

#endif
