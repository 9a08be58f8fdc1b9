#include <stdio.h>

#include "cli/commands.h"
#include "core/base/message.h"
#include "core/base/text.h"
#include "launch/setup.h"
#include "views/terminal.h"

static void print_variable(const struct variable *variable, bool is_raw)
{
    if (!variable->value) {
        printf("unset %s\n", variable->name);
        return;
    }
    char *quoted =
        is_raw ? alloc_escaped(variable->value, ESCAPE_CONTROLS) : alloc_quoted(variable->value);
    printf("export %s=%s\n", variable->name, quoted);
    free(quoted);
}

int command_env(int count, char **arguments)
{
    static struct setup setup;
    enum setup_outcome outcome = setup_prepare(&setup, count, arguments);
    if (outcome == SETUP_HELP) {
        setup_print_options(
            "usage: vramcap env [OPTIONS]\n\n"
            "Prints the set-up of `vramcap run` as export lines, for login shells,\n"
            "prologs, notebooks and containers.\n\n"
            "  --site SCHEDULER      be the wrapper of every job of grid-engine or slurm\n");
        return command_help(
            "With --site it always succeeds: after an error, CUDA fails to start and says why.\n\n"
            "Example:\n"
            "  setup=$(vramcap env --job-limit 8G) && eval \"$setup\"\n");
    }
    const char *site = setup.site_scheduler;
    if (!site && outcome != SETUP_READY && outcome != SETUP_BAD_POLICY)
        return outcome == SETUP_BAD_USAGE ? EXIT_USAGE : EXIT_FAILURE;
    if (outcome == SETUP_READY && optind < count) {
        message("env runs nothing, so it cannot use \"%s\"; see vramcap run", arguments[optind]);
        return EXIT_USAGE;
    }
    if (site && !scheduler_named(site)) {
        message("--site: cannot use \"%s\": write grid-engine or slurm", site);
        return EXIT_USAGE;
    }
    if (site && setup.site.is_off && outcome != SETUP_BAD_POLICY)
        return EXIT_SUCCESS;
    if (outcome == SETUP_READY)
        site_remove_old_logs(&setup.site);
    else
        setup_bar_cuda(&setup);
    LIST_EACH(variable, setup.variables)
        print_variable(variable, site && scheduler_named(site)->takes_raw_exports);
    return terminal_finish() || (!site && outcome != SETUP_READY);
}
