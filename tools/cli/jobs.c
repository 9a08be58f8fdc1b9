#include "views/jobs.h"

#include <stdio.h>

#include "cli/commands.h"
#include "cli/job_arguments.h"
#include "core/base/message.h"
#include "views/terminal.h"

static const char help[] =
    "usage: vramcap jobs [--csv | --json] [FOLDER...]\n\n"
    "Prints one row for each job in folders of jobs, for capacity planning: what it requested,\n"
    "its peak and its refusals. The default folder is $VRAMCAP_LOG or vramcap-logs.\n\n"
    "  --csv   for a spreadsheet (the default)\n"
    "  --json  for programs\n\n"
    "Example:\n"
    "  vramcap jobs /home/*/vramcap-logs > jobs.csv\n";

int command_jobs(int count, char **arguments)
{
    static const struct option flags[] = {{"csv", no_argument, NULL, 'c'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    bool is_json = false;
    for (int flag; (flag = flags_next(count, arguments, "", flags)) != -1;) {
        if (flag == 'h' || flag == '?')
            return flag == 'h' ? command_help(help) : EXIT_USAGE;
        is_json = flag == 'j';
    }
    static struct job_rows rows;
    bool is_read = optind < count || job_list_add(&rows, job_arguments_usual_folder());
    for (int i = optind; i < count; i++)
        is_read &= job_list_add(&rows, arguments[i]);
    (is_json ? jobs_json : jobs_csv)(&rows);
    return terminal_finish() || !is_read;
}
