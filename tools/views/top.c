#include "views/top.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/size.h"
#include "views/json.h"
#include "views/terminal.h"

enum {
    COMMAND_WIDTH = 70,
    PIDS_SHOWN = 8,
};

static const char *const scopes[] = {"process", "job", "user"};

static void put_limits(const struct node_job *job)
{
    bool has_any = false;
    for (int scope = 0; scope < SOURCE_SCOPES; scope++) {
        if (job->limits[scope] == SIZE_NONE)
            continue;
        terminal_put(STYLE_PLAIN, "%s%s per %s", has_any ? ", " : "", SIZE_TEXT(job->limits[scope]),
                     scopes[scope]);
        has_any = true;
    }
    terminal_line(STYLE_PLAIN, "%s", !has_any ? "none" : job->observes ? " (observing)" : "");
}

static void put_strays(const struct node_jobs *jobs)
{
    if (!jobs->strays.count)
        return;
    terminal_newline();
    terminal_line(STYLE_ALARM, "Not wrapped, and so held to no limit:");
    terminal_line(STYLE_STRONG, "%-10s %8s %4s %9s  %s", "USER", "PID", "CARD", "USED", "COMMAND");
    LIST_EACH(stray, jobs->strays)
        terminal_line(
            STYLE_PLAIN, "%-10s %8u %4d %9s  %s", stray->user, stray->pid, stray->card,
            stray->used == LOG_UNKNOWN ? "?" : SIZE_TEXT(stray->used),
            terminal_clip(stray->command_line ? stray->command_line : "?", COMMAND_WIDTH));
}

static void put_processes(const struct node_job *job)
{
    terminal_put(STYLE_FAINT, "  %sPID", job->card < 0 ? "" : alloc_text("card %d, ", job->card));
    for (size_t i = 0; i < min_u64(job->pids.count, PIDS_SHOWN); i++)
        terminal_put(STYLE_FAINT, " %u", job->pids.items[i]);
    terminal_line(
        STYLE_FAINT, "%s: %s", job->pids.count > PIDS_SHOWN ? " and more" : "",
        terminal_clip(job->command_line ? job->command_line : job->command, COMMAND_WIDTH));
}

void top_table(const struct node_jobs *jobs)
{
    if (!jobs->list.count)
        terminal_line(STYLE_PLAIN, "No wrapped job is using a GPU on this node.");
    else
        terminal_line(STYLE_STRONG, "%-10s %-22s %-10s %-12s %5s %9s %9s %8s  %s", "USER", "JOB",
                      "COMMAND", "GPU", "PROCS", "CHARGED", "PEAK", "REFUSALS", "LIMIT");
    LIST_EACH(job, jobs->list) {
        terminal_put(STYLE_PLAIN, "%-10s %-22s %-10.10s %.12s %5u %9s %9s ", job->user, job->name,
                     job->command, uuid_format("GPU", &job->uuid).text, job->processes,
                     SIZE_TEXT(job->charged), SIZE_TEXT(job->peak));
        terminal_put(job->refusals ? STYLE_ALARM : STYLE_PLAIN, "%8" PRIu64 "  ", job->refusals);
        put_limits(job);
        put_processes(job);
    }
    put_strays(jobs);
}

static json_t *json_pids(const struct node_job *job)
{
    json_t *pids = json_array();
    LIST_EACH(pid, job->pids)
        json_array_append_new(pids, json_integer(*pid));
    return pids;
}

void top_json(const struct node_jobs *jobs)
{
    json_t *list = json_array();
    json_t *strays = json_array();
    LIST_EACH(stray, jobs->strays)
        json_array_append_new(
            strays, json_pack("{so so si ss so so}", "user", json_text(stray->user), "pid",
                              json_integer(stray->pid), "card", stray->card, "gpu",
                              uuid_format("GPU", &stray->uuid).text, "used", json_size(stray->used),
                              "command_line", json_text(stray->command_line)));
    LIST_EACH(job, jobs->list)
        json_array_append_new(
            list,
            json_pack("{so so so so ss so so so so so so sb so so so so}", "user",
                      json_text(job->user), "uid", json_integer(job->uid), "job",
                      json_text(job->name), "command", json_text(job->command), "gpu",
                      uuid_format("GPU", &job->uuid).text, "processes",
                      json_integer(job->processes), "charged", json_size(job->charged), "peak",
                      json_size(job->peak), "limit", json_size(job->limits[0]), "job_limit",
                      json_size(job->limits[1]), "user_limit", json_size(job->limits[2]), "observe",
                      job->observes, "refusals", json_size(job->refusals), "card",
                      job->card < 0 ? json_null() : json_integer(job->card), "pids", json_pids(job),
                      "command_line", json_text(job->command_line)));
    json_print(json_pack("{so so}", "jobs", list, "unwrapped", strays));
}

static void put_label(const char *name, const char *value)
{
    char safe[4 * (JOB_NAME_MAX + 1)];
    text_escape(safe, sizeof safe, value, ESCAPE_CONTROLS);
    printf("%s=\"", name);
    for (const char *at = safe; *at; at++)
        printf("%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    fputs("\",", stdout);
}

/* Prometheus sets the label `job` itself. Names need not be unique, so the key keeps
 * series apart. */
static void put_sample(const char *metric, const struct node_job *job, const char *scope,
                       uint64_t value)
{
    printf("vramcap_%s{", metric);
    put_label("user", job->user);
    put_label("job_name", job->name);
    if (scope)
        put_label("scope", scope);
    printf("job_key=\"%016" PRIx64 "\",gpu=\"%s\"} %" PRIu64 "\n", job->key,
           uuid_format("GPU", &job->uuid).text, value);
}

static void put_heading(const char *metric, const char *help)
{
    printf("# HELP vramcap_%s %s\n# TYPE vramcap_%s gauge\n", metric, help, metric);
}

#define PUT_METRIC(metric, field, help)                                                            \
    put_heading(metric, help);                                                                     \
    LIST_EACH(job, jobs->list)                                                                     \
    put_sample(metric, job, NULL, job->field)

void top_prometheus(const struct node_jobs *jobs)
{
    PUT_METRIC("charged_bytes", charged, "GPU memory that counts against the job's limits.");
    PUT_METRIC("peak_bytes", peak, "The most that the job's processes have held at once.");
    PUT_METRIC("processes", processes, "The job's processes that use this GPU.");
    PUT_METRIC("refusals", refusals, "Calls refused, or under observation past the limit.");
    PUT_METRIC("observing", observes, "1 if a limit is only observed.");
    put_heading("limit_bytes", "The job's limit, for each scope that has one.");
    LIST_EACH(job, jobs->list)
        for (int scope = 0; scope < SOURCE_SCOPES; scope++)
            if (job->limits[scope] != SIZE_NONE)
                put_sample("limit_bytes", job, scopes[scope], job->limits[scope]);
    put_heading("unwrapped_processes", "GPU processes that have not loaded the library.");
    printf("vramcap_unwrapped_processes %zu\n", jobs->strays.count);
    puts("# HELP vramcap_refused_calls_total Calls of scheduler jobs that were refused, or would "
         "have been.\n# TYPE vramcap_refused_calls_total counter");
    LIST_EACH(user, jobs->users) {
        for (int is_observed = 0; is_observed < 2; is_observed++) {
            fputs("vramcap_refused_calls_total{", stdout);
            put_label("user", user->name);
            printf("observed=\"%d\"} %" PRIu64 "\n", is_observed, user->refusals[is_observed]);
        }
    }
}
