#include <stdio.h>

#include "base/message.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/setup.h"
#include "views/terminal.h"

static void print_variable(const struct variable *variable)
{
    if (!variable->value) {
        printf("unset %s\n", variable->name);
        return;
    }
    char *quoted = alloc_zeroed(4 * strlen(variable->value) + 3);
    text_quote(quoted, variable->value);
    printf("export %s=%s\n", variable->name, quoted);
    free(quoted);
}

int command_env(int count, char **arguments)
{
    static struct setup setup;
    enum setup_outcome outcome = setup_prepare(&setup, count, arguments);
    if (outcome == SETUP_HELP)
        return setup_help("usage: vramcap env [OPTIONS]\n\n"
                          "Prints the set-up of `vramcap run` as export lines, for login shells,\n"
                          "prologs, notebooks and containers.\n\n",
                          "Example:\n"
                          "  setup=$(vramcap env --job-limit 8G) && eval \"$setup\"\n");
    if (outcome != SETUP_READY)
        return outcome == SETUP_BAD_USAGE ? EXIT_USAGE : EXIT_FAILURE;
    if (optind < count) {
        message("env runs nothing, so it cannot use \"%s\"; see vramcap run", arguments[optind]);
        return EXIT_USAGE;
    }
    LIST_EACH(variable, setup.variables)
        print_variable(variable);
    return terminal_finish();
}
