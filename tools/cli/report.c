#include "views/report.h"

#include <stdio.h>

#include "analysis/replay.h"
#include "base/message.h"
#include "cli/commands.h"
#include "views/terminal.h"

static const char help[] =
    "usage: vramcap report [--json] [--at MOMENT] [--all] [--stacks] [LOG...]\n\n"
    "Explains a finished, killed or running job. LOG is a log file, a job's folder, or a folder\n"
    "of jobs, whose newest is taken; the default is $VRAMCAP_LOG or vramcap-logs.\n\n"
    "  --json        everything, for programs\n"
    "  --at MOMENT   show what was held at: peak (the default), refusal, end, or a time since\n"
    "                the start, such as 90, 1.5s, 20m or 2h\n"
    "  --all         every line that held memory, not only the largest\n"
    "  --stacks      whole stacks, with library frames\n\n"
    "Examples:\n"
    "  vramcap report\n"
    "  vramcap report --at refusal --stacks vramcap-logs/20260115-093000-3f9a1c\n";

static bool parse_time(struct span text, uint64_t *nanoseconds)
{
    static const struct {
        const char *word;
        double seconds;
    } units[] = {{"", 1},     {"ms", 0.001}, {"s", 1},    {"m", 60},
                 {"min", 60}, {"h", 3600},   {"d", 86400}};
    size_t digits = strspn(text.start, "0123456789.");
    char *end;
    double value = strtod(text.start, &end);
    if (!digits || end != text.start + digits || value > 1e9)
        return false;
    struct span unit = span_trim((struct span){end, text.length - digits});
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (span_is(unit, units[i].word) && value * units[i].seconds < 1e9) {
            *nanoseconds = (uint64_t)(value * units[i].seconds * (double)SECOND);
            return true;
        }
    }
    return false;
}

static bool parse_moment(const char *typed, struct report_options *options, struct job *job)
{
    struct span text = span_trim(span_of(typed));
    options->at = span_is(text, "peak")      ? MOMENT_PEAK
                  : span_is(text, "refusal") ? MOMENT_REFUSAL
                  : span_is(text, "end")     ? MOMENT_END
                                             : MOMENT_TIME;
    if (options->at != MOMENT_TIME || parse_time(text, &job->chosen_time))
        return true;
    message("--at: cannot use \"%s\": write peak, refusal, end, or a time such as 90s", typed);
    return false;
}

static bool locate(int count, char **names, struct paths *logs)
{
    if (!count)
        return locate_logs(locate_usual_folder(), logs);
    for (int i = 0; i < count; i++)
        if (!locate_logs(names[i], logs))
            return false;
    return true;
}

int command_report(int count, char **arguments)
{
    static const struct option flags[] = {
        {"json", no_argument, NULL, 'j'}, {"at", required_argument, NULL, 't'},
        {"all", no_argument, NULL, 'a'},  {"stacks", no_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'}, {0}};
    static struct job job;
    static struct paths logs;
    struct report_options options = {.at = MOMENT_PEAK};
    bool is_json = false;
    for (int flag; (flag = command_next_option(count, arguments, "", flags)) != -1;) {
        if (flag == 'h')
            return command_help(help);
        if (flag == '?' || (flag == 't' && !parse_moment(optarg, &options, &job)))
            return EXIT_USAGE;
        is_json |= flag == 'j';
        options.shows_all |= flag == 'a';
        options.shows_stacks |= flag == 's';
    }
    if (!locate(count - optind, arguments + optind, &logs) || !replay_job(&job, &logs))
        return EXIT_FAILURE;
    (is_json ? report_json : report_text)(&job, &options);
    return terminal_finish();
}
