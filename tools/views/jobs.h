/* Many jobs, or their totals by `group`. */
#ifndef VRAMCAP_JOBS_H
#define VRAMCAP_JOBS_H

#include "analysis/job_list.h"

enum jobs_form {
    JOBS_TABLE,
    JOBS_CSV,
    JOBS_JSON,
};

void jobs_print(const struct job_rows *rows, enum jobs_form form);
void jobs_print_totals(struct job_totals totals, const char *group, enum jobs_form form);

/* The two lines for the end of a job's output. Texts last until exit, and are not yet escaped. */
const char *jobs_words_use(const struct job_row *row);
const char *jobs_words_verdict(const struct job_account *account, bool has_logs);

#endif
