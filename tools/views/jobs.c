#include "views/jobs.h"

#include <pwd.h>

#include "views/csv.h"
#include "views/json.h"

static json_t *row_json(const struct job_row *row)
{
    char start[32];
    struct tm utc;
    strftime(start, sizeof start, "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&(time_t){(time_t)(row->start / SECOND)}, &utc));
    const struct passwd *user = getpwuid(row->uid);
    return json_pack(
        "{so so ss so so so so so so so so so so}", "job", json_text(row->name), "user",
        json_text(user ? user->pw_name : alloc_text("%u", row->uid)), "start", start, "seconds",
        json_size(row->duration / SECOND), "ending", json_ending(row->ending), "gpus",
        json_size(row->gpus), "requested", json_size(row->requested), "peak", json_size(row->peak),
        "refusals", json_size(row->refusals), "observed_refusals",
        json_size(row->observed_refusals), "host_requested", json_size(row->host_requested),
        "host_peak", json_size(row->host_peak), "command", json_text(row->command));
}

void jobs_json(const struct job_rows *rows)
{
    json_t *list = json_array();
    LIST_EACH(row, rows->list)
        json_array_append_new(list, row_json(row));
    json_print(json_pack("{so}", "jobs", list));
}

void jobs_csv(const struct job_rows *rows)
{
    csv_heading(row_json(&(struct job_row){0}));
    LIST_EACH(row, rows->list)
        csv_row(row_json(row));
}
