/* The views of many jobs. Both have the same columns. */
#ifndef VRAMCAP_JOBS_H
#define VRAMCAP_JOBS_H

#include "analysis/job_list.h"

void jobs_json(const struct job_rows *rows);
void jobs_csv(const struct job_rows *rows);

#endif
