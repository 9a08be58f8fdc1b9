/* This process's log. It fails open: the first error costs one warning, and later records are
 * dropped. It is compacted as it nears --log-max. Any thread may call. */
#ifndef VRAMCAP_LOG_H
#define VRAMCAP_LOG_H

#include "core/base/util.h"
#include "core/config/settings.h"
#include "core/log/compactor.h"

/* Starts the log of this program image, with `arguments` as its command line. Call it once. */
void log_open(const struct settings *settings, enum log_role role, uint64_t token,
              const char *arguments, size_t arguments_size, compact_function *compactor);

/* Without this, every stack is kept. */
void log_ask_before_compacting(keep_function *ask);

bool log_is_on(void);

/* Whether it could not be compacted, and has only its last quarter left. */
bool log_is_crowded(void);

/* Appends a record of `body` and then `tail`, which is cut to fit LOG_RECORD_MAX. */
void log_write(enum log_type type, uint16_t gpu, const void *body, size_t body_size,
               const void *tail, size_t tail_size);

#define LOG_RECORD(type, gpu, body) log_write(type, gpu, &(body), sizeof(body), NULL, 0)
#define LOG_RECORD_TEXT(type, gpu, body, text)                                                     \
    log_write(type, gpu, &(body), sizeof(body), text, strlen(text) + 1)

/* Records a sentence for the report; only the first for each code is kept. */
void log_note(enum log_note_code code, const char *format, ...) PRINTF_LIKE(2);

/* Says it to the job too, and keeps every one. Call it only once for each cause. */
void log_warn(enum log_note_code code, const char *format, ...) PRINTF_LIKE(2);

/* Call it after an event's records, with no lock held. It starts a compaction that is due. On a
 * network disk it waits briefly for a driver call's records to be written; those of tensors, pooled
 * blocks and marks follow within a quarter of a second. */
void log_flush(void);

/* Whether it is on a disk that cannot be mapped. */
bool log_is_spooled(void);

/* Whether its file is gone, which a mapped log does not otherwise notice. */
bool log_was_removed(void);

/* Whether another process of the job, on this machine, has a log. */
bool log_exists_for(uint32_t pid);

/* For exec and exit, which may be called from a signal handler or a vfork child: these write and
 * flush only if this is the log's own process and the log is free. */
void log_write_if_safe(enum log_type type, const void *body, size_t size);
void log_state(enum log_state_code code, uint32_t value);

/* In a forked child, which must not write to its parent's log. */
void log_forget(void);

#endif
