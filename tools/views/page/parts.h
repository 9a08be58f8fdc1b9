/* The parts of the page. Each keeps within the bytes of `room`, leaves out what matters least, and
 * says how much that was. types.d.ts describes the data. */
#ifndef VRAMCAP_PAGE_PARTS_H
#define VRAMCAP_PAGE_PARTS_H

#include "analysis/selection.h"
#include "views/page/markup.h"
#include "views/report.h"

/* The most that page_overview writes. */
#define PAGE_WORDS_MAX 1000000

/* Plain HTML, which reads well where scripts are off. */
void page_overview(FILE *out, const struct diagnosis *diagnosis, const struct selection *selection);

/* Also fills `selection`, with the processes and GPUs that fit. */
json_t *page_tracks(const struct diagnosis *diagnosis, const struct timeline *timeline,
                    const struct report_options *options, struct selection *selection, size_t room);

json_t *page_marks(const struct job *job, const struct selection *selection, size_t room);

/* Also fills `shares`, one for each row. The sums of what was left out take up to
 * PAGE_RESTS_MAX beyond the room. */
#define PAGE_RESTS_MAX 700000
json_t *page_sites(const struct selection *selection, const struct history *history,
                   struct shares *shares, size_t room);

json_t *page_history(const struct selection *selection, struct history *history,
                     const struct shares *shares, size_t room);

/* Embedded when the command is built. The libraries' three are empty if they were not fetched. */
extern const char page_style[], page_explorer[], page_script[];
extern const char page_libraries_style[], page_libraries_script[], page_libraries_licences[];

#endif
