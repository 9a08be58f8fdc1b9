/* The exit statuses of the command, beside EXIT_SUCCESS and EXIT_FAILURE. */
#ifndef VRAMCAP_EXIT_STATUS_H
#define VRAMCAP_EXIT_STATUS_H

enum {
    EXIT_USAGE = 2,
    EXIT_RUN_FAILED = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

#endif
