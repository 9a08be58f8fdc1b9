#include "views/jobs.h"

#include <pwd.h>

#include "base/text.h"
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

/* A leading apostrophe keeps a spreadsheet from taking the cell for a formula. */
static void put_cell(const char *text)
{
    char safe[4 * sizeof((struct job_row *)0)->command + 1];
    text_escape(safe, sizeof safe, text, ESCAPE_CONTROLS);
    const char *first = safe + strspn(safe, " ");
    printf("\"%s", *first && strchr("=+-@", *first) ? "'" : "");
    for (const char *at = safe; *at; at++)
        printf("%s%c", *at == '"' ? "\"" : "", *at);
    putchar('"');
}

static void put_line(json_t *row, bool is_heading)
{
    const char *key;
    json_t *value;
    const char *comma = "";
    json_object_foreach(row, key, value)
    {
        printf("%s%s", comma, is_heading ? key : "");
        if (!is_heading && json_is_string(value))
            put_cell(json_string_value(value));
        else if (!is_heading && json_is_integer(value))
            printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
        comma = ",";
    }
    putchar('\n');
    json_decref(row);
}

void jobs_csv(const struct job_rows *rows)
{
    put_line(row_json(&(struct job_row){0}), true);
    LIST_EACH(row, rows->list)
        put_line(row_json(row), false);
}
