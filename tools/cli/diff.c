#include "views/diff.h"

#include "cli/commands.h"
#include "cli/job_arguments.h"
#include "core/base/message.h"
#include "replay/replay.h"
#include "views/terminal.h"

static const char help[] =
    "usage: vramcap diff [--json] [--at MOMENT] [--all] A B\n\n"
    "Shows which lines gained or lost from job A to job B, even where their numbers have shifted.\n"
    "A and B are each a log file, a job's folder, or a folder of jobs, whose newest is taken.\n\n"
    "  --json        everything, for programs\n"
    "  --at MOMENT   compare what was held at: peak (the default), refusal, end, or a time since\n"
    "                the start, such as 90, 1.5s, 20m or 2h\n"
    "  --all         every line and GPU, not only the largest changes\n\n"
    "Examples:\n"
    "  vramcap diff vramcap-logs/4711 vramcap-logs/4712\n"
    "  vramcap diff --at refusal vramcap-logs/4711 vramcap-logs\n";

int command_diff(int count, char **arguments)
{
    static const struct option flags[] = {{"json", no_argument, NULL, 'j'},
                                          {"at", required_argument, NULL, 't'},
                                          {"all", no_argument, NULL, 'a'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    static struct job jobs[2];
    static struct paths logs[2];
    static struct diff diff;
    enum moment at = MOMENT_PEAK;
    bool is_json = false;
    bool shows_all = false;
    for (int flag; (flag = flags_next(count, arguments, "", flags)) != -1;) {
        if (flag == 'h')
            return command_help(help);
        if (flag == '?' || (flag == 't' && !job_arguments_moment(optarg, &at, &jobs[0])))
            return EXIT_USAGE;
        is_json |= flag == 'j';
        shows_all |= flag == 'a';
    }
    if (count - optind != 2) {
        message("diff needs two jobs, and was given %d; see vramcap diff --help", count - optind);
        return EXIT_USAGE;
    }
    jobs[1].chosen_time = jobs[0].chosen_time;
    if (!locate_logs(arguments[optind], &logs[0]) ||
        !locate_logs(arguments[optind + 1], &logs[1]) || !replay_job(&jobs[0], &logs[0]) ||
        !replay_job(&jobs[1], &logs[1]))
        return EXIT_FAILURE;
    diff_jobs(&diff, &jobs[0], &jobs[1], at);
    if (is_json)
        diff_json(&diff);
    else
        diff_text(&diff, shows_all);
    return terminal_finish();
}
