#include "views/jobs.h"

#include <inttypes.h>

#include "core/base/size.h"
#include "replay/phrase.h"
#include "views/csv.h"
#include "views/json.h"
#include "views/terminal.h"

static struct size_text size_or_dash(uint64_t bytes)
{
    return bytes == LOG_UNKNOWN ? (struct size_text){"-"} : size_format(bytes);
}

static void put_table(const struct job_rows *rows)
{
    int name = (int)strlen("JOB");
    int user = (int)strlen("USER");
    LIST_EACH(row, rows->list) {
        name = (int)max_u64((uint64_t)name, strlen((*row)->job));
        user = (int)max_u64((uint64_t)user, strlen((*row)->user));
    }
    terminal_line(STYLE_STRONG, "%-*s %-*s %-11s %9s %-13s %9s %9s %9s %8s  %s", name, "JOB", user,
                  "USER", "START (UTC)", "TIME", "OUTCOME", "REQUESTED", "PEAK", "MEAN", "NEXT",
                  "VERDICT OR COMMAND");
    LIST_EACH(each, rows->list) {
        const struct job_row *row = *each;
        const char *next = row->advised == LOG_UNKNOWN
                               ? "-"
                               : alloc_text("%s%s", phrase_flag_size(row->advised),
                                            row->advised_is_lower_bound ? "+" : "");
        terminal_put(STYLE_PLAIN, "%-*s %-*s %-5.5s %-5.5s", name, row->job, user, row->user,
                     row->start + 5, row->start + 11);
        terminal_put(STYLE_PLAIN, " %3" PRIu64 ":%02u:%02u %-13s %9s %9s %9s %8s  ",
                     row->seconds / 3600, (unsigned)(row->seconds / 60 % 60),
                     (unsigned)(row->seconds % 60), row->outcome, size_or_dash(row->requested).text,
                     SIZE_TEXT(row->peak), SIZE_TEXT(row->mean), next);
        if (*row->verdict || row->would_be_refused)
            terminal_line(STYLE_ALARM, "%s%s%s", row->would_be_refused ? "would be refused " : "",
                          row->verdict, *row->place ? alloc_text(" at %s", row->place) : "");
        else
            terminal_line(STYLE_FAINT, "%s",
                          row->peak ? terminal_clip(row->command, 60) : "never used a GPU");
    }
}

/* `json_of` gives the object for an index, or for -1 one that has only the keys. */
static void put_objects(const char *key, size_t count, json_t *(*json_of)(const void *, ptrdiff_t),
                        const void *context, enum jobs_form form)
{
    struct json_stream stream = {0};
    if (form == JOBS_CSV) {
        csv_heading(json_of(context, -1));
    } else {
        json_open(&stream, NULL, '{');
        json_open(&stream, key, '[');
    }
    for (size_t i = 0; i < count; i++)
        form == JOBS_CSV ? csv_row(json_of(context, (ptrdiff_t)i))
                         : json_put(&stream, NULL, json_of(context, (ptrdiff_t)i));
    if (form == JOBS_JSON) {
        json_close(&stream, ']');
        json_close(&stream, '}');
    }
}

static json_t *json_of_row(const void *context, ptrdiff_t index)
{
    return job_row_json(index < 0 ? &(struct job_row){0}
                                  : ((const struct job_rows *)context)->list.items[index]);
}

void jobs_print(const struct job_rows *rows, enum jobs_form form)
{
    if (form != JOBS_TABLE)
        put_objects("jobs", rows->list.count, json_of_row, rows, form);
    else if (rows->list.count)
        put_table(rows);
    else
        terminal_line(STYLE_PLAIN, "There are no such jobs.");
}

struct grouped {
    struct job_totals totals;
    const char *group;
};

static json_t *json_of_total(const void *context, ptrdiff_t index)
{
    const struct grouped *grouped = context;
    const struct job_total *total =
        index < 0 ? &(struct job_total){.name = ""} : grouped->totals.list.items[index];
    return json_pack("{so so so so so sf sf}", grouped->group, json_text(total->name), "jobs",
                     json_size(total->jobs), "out_of_memory", json_size(total->out_of_memory),
                     "unused", json_size(total->unused), "would_be_refused",
                     json_size(total->would_be_refused), "gib_hours_requested",
                     total->gib_hours_requested, "gib_hours_used", total->gib_hours_used);
}

void jobs_print_totals(struct job_totals totals, const char *group, enum jobs_form form)
{
    if (form != JOBS_TABLE) {
        put_objects("totals", totals.list.count, json_of_total, &(struct grouped){totals, group},
                    form);
        return;
    }
    terminal_line(STYLE_STRONG, "%-20s %7s %16s %11s %5s %14s %7s %17s", "NAME", "JOBS",
                  "GIB-H REQUESTED", "GIB-H USED", "USED", "OUT OF MEMORY", "UNUSED",
                  "WOULD BE REFUSED");
    LIST_EACH(each, totals.list) {
        const struct job_total *total = *each;
        terminal_line(
            STYLE_PLAIN,
            "%-20s %7" PRIu64 " %16.1f %11.1f %5s %14" PRIu64 " %7" PRIu64 " %17" PRIu64,
            *total->name ? total->name : "-", total->jobs, total->gib_hours_requested,
            total->gib_hours_used,
            total->gib_hours_requested > 0
                ? alloc_text("%.0f%%", 100 * total->gib_hours_used / total->gib_hours_requested)
                : "-",
            total->out_of_memory, total->unused, total->would_be_refused);
    }
}

const char *jobs_words_use(const struct job_row *row)
{
    const char *of = row->requested == LOG_UNKNOWN
                         ? ""
                         : alloc_text(" of the %s that it requested", SIZE_TEXT(row->requested));
    if (!row->peak)
        return alloc_text("job %s used no GPU memory%s.", row->job, of);
    return alloc_text("job %s used at most %s of GPU memory%s%s.%s", row->job, SIZE_TEXT(row->peak),
                      *of ? "," : "", of,
                      row->advised == LOG_UNKNOWN
                          ? ""
                          : alloc_text(" Next time, request %s%s.",
                                       row->advised_is_lower_bound ? "at least " : "",
                                       phrase_flag_size(row->advised)));
}

const char *jobs_words_verdict(const struct job_account *account, bool has_logs)
{
    const struct job_row *row = &account->row;
    if (!has_logs)
        return row->peak ? "It left no log to say more."
                         : "If it needs no GPU, request none, and it will start sooner.";
    const char *verdict = *row->verdict ? alloc_text("%s: %s", row->verdict, account->headline)
                                        : "Nothing was wrong with its use of memory.";
    return alloc_text("%s%s For more, run: vramcap report %s",
                      row->would_be_refused ? "Under its limit it would have been refused. " : "",
                      row->would_be_refused && !*row->verdict ? "" : verdict, row->job);
}
