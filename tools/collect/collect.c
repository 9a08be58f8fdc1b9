#include "collect/collect.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collect/commit.h"
#include "collect/threads.h"
#include "core/log/place.h"
#include "read/spool.h"
#include "replay/holdings.h"
#include "replay/queue.h"
#include "replay/replay.h"

/* Where several processes run, we stay this far behind the clock, so that nearly every record has
 * been appended by the time that its turn comes. */
#define LAG (2 * MILLISECOND)
#define ROOM_PERIOD (250 * MILLISECOND)

enum {
    IDLE_MILLISECONDS = 350,
    BUSY_MILLISECONDS = 2,
    ORPHAN_SECONDS = 10,

    /* A job's logs take at most this share of what would be free without them. */
    SHARE_OF_DISK = 8,
    SHARE_OF_STATE_DISK = 4,
};

struct collector {
    struct job job;
    int folder;
    const char *path; /* read at the start, since it cannot be once the folder is removed */
    bool is_spool;
    const char *destination; /* the job's folder, once a log in the spool has named it */
    int bell;                /* an inotify, or -1 */
    int news;                /* an eventfd */
    LIST(struct stream *) streams;
    struct table known; /* the hashes of their names, and of those that we have given up on */
    bool comes_back_soon;
    bool must_scan;
    bool has_swept;
    uint64_t next_fit;
};

static bool is_process(const struct stream *stream)
{
    return stream->kept.process.reader.header.role == LOG_ROLE_PROCESS;
}

static void attach(struct collector *collector, const char *name)
{
    if (!text_ends(name, LOG_SUFFIX) || table_find(&collector->known, hash_text(0, name)))
        return;
    struct stream *stream = stream_open(&collector->job, collector->path, name);
    if (!stream)
        return;
    must(table_create(&collector->known, hash_text(0, name), sizeof(struct entry)));
    const char *destination = stream->kept.process.reader.destination;
    if (collector->is_spool && destination && !collector->destination) {
        collector->destination = must(strdup(destination));
        if (!ship_start(collector->destination, collector->news))
            _exit(EXIT_FAILURE);
    }
    if (collector->destination && stream->ring->log_max)
        stream->shipment = ship_add(&stream->store);
    LIST_ADD(collector->streams, stream);
    collector->next_fit = 0;
}

/* A process that was killed as it made its files leaves a ring with no log. */
static void remove_if_orphan(const char *ring, const char *log)
{
    struct stat status;
    if (access(log, F_OK) == 0 || lstat(ring, &status) != 0 ||
        status.st_mtime > time(NULL) - ORPHAN_SECONDS)
        return;
    char *unfinished = alloc_text("%s" PLACE_UNFINISHED, log);
    unlink(unfinished);
    unlink(ring);
    free(unfinished);
}

/* Returns a hash of the whole logs in the folder that we do not read, or 0. With `attaches`, it
 * first tries to read each, so those that remain are unusable. */
static uint64_t scan(struct collector *collector, bool attaches)
{
    uint64_t others = 0;
    DIR *listing = opendir(".");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_ends(entry->d_name, LOG_SUFFIX RING_SUFFIX))
            continue;
        char *log = must(strndup(entry->d_name, strlen(entry->d_name) - strlen(RING_SUFFIX)));
        bool is_whole = access(log, F_OK) == 0;
        if (attaches && is_whole)
            attach(collector, log);
        else if (attaches)
            remove_if_orphan(entry->d_name, log);
        if (is_whole && !table_find(&collector->known, hash_text(0, log)))
            others += hash_text(0, log);
        free(log);
    }
    if (listing)
        closedir(listing);
    return others;
}

/* The kernel tells of a ring's last close just before it drops the lock, so we soon look again. */
static void answer_bell(struct collector *collector)
{
    _Alignas(struct inotify_event) char events[4096];
    for (ssize_t size;
         collector->bell >= 0 && (size = read(collector->bell, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            collector->must_scan |= (event->mask & IN_Q_OVERFLOW) != 0;
            collector->comes_back_soon |= (event->mask & IN_CLOSE_WRITE) != 0;
            if (event->mask & IN_MOVED_TO)
                attach(collector, event->name);
            at += sizeof *event + event->len;
        }
    }
    if (collector->must_scan || collector->bell < 0)
        scan(collector, true);
    collector->must_scan = false;
    eventfd_read(collector->news, &(eventfd_t){0});
}

/* Whether the stream's next record may be replayed now. One after `horizon` must wait for its turn.
 * One from the future was stamped by a clock that we do not share, so waiting would be in vain. */
static bool is_ready(struct collector *collector, struct stream *stream, uint64_t horizon,
                     uint64_t now)
{
    struct process *process = &stream->kept.process;
    if (stream_peek(stream)) {
        uint64_t time = queue_time_of(process);
        bool waits = time > horizon && time <= now;
        collector->comes_back_soon |= waits;
        return !waits;
    }
    if (stream->is_dead && !stream->is_ended && !stream->is_off_cards)
        replay_end_log(process);
    stream->is_ended = stream->is_dead;
    return false;
}

static void replay_until(struct collector *collector, uint64_t horizon)
{
    struct queue queue = {0};
    LIST_EACH(stream, collector->streams)
        stream_look(*stream);
    uint64_t now = clock_now();
    LIST_EACH(stream, collector->streams)
        if (is_ready(collector, *stream, horizon, now))
            LIST_ADD(queue.list, &(*stream)->kept.process);
    queue_sort(&queue);
    while (queue.list.count) {
        struct stream *stream = (struct stream *)queue.list.items[0];
        stream_replay_next(stream);
        queue_move_on(&queue, is_ready(collector, stream, horizon, now));
    }
    free(queue.list.items);
}

static bool takes_our_records(const struct stream *stream)
{
    return !stream->is_closed && !stream->is_loading && !stream->commit.is_last_made;
}

/* Adds the host samples that the other thread has taken. If the process has logged its exit, they
 * get that time, since nothing may follow it. A sample that stops the job is committed at once. */
static void add_samples(struct stream *stream, uint64_t horizon)
{
    struct bytes samples;
    struct record record;
    watch_take_samples(stream->watched, &samples);
    for (size_t offset = 0;
         takes_our_records(stream) && record_take(samples.data, samples.size, &offset, &record);) {
        uint64_t *time = (uint64_t *)record.body;
        if (log_has_time(record.type))
            *time = min_u64(*time, stream->has_left ? stream->kept.process.last : horizon);
        if (record.type == LOG_HOST_TOTAL && ((const struct log_host_total *)time)->is_stop)
            stream->commit.next_time = 0;
        stream_add(stream, &record);
    }
    bytes_clear(&samples);
}

/* A killed process cannot log its own end, so we record that in the log of one that still runs. */
static void note_death(struct collector *collector, struct stream *dead, uint64_t horizon)
{
    struct process *process = &dead->kept.process;
    struct log_gone gone = {horizon, process->reader.header.start_ticks, process->reader.header.pid,
                            0};
    bool is_told = !is_process(dead) || dead->is_closed;
    LIST_EACH(stream, collector->streams) {
        if (!is_told && takes_our_records(*stream) && !(*stream)->is_dead && !(*stream)->has_left) {
            stream_add(*stream,
                       &(struct record){LOG_GONE, LOG_GPU_NONE, (const char *)&gone, sizeof gone});
            is_told = true;
        }
    }
    holdings_drop_process(process);
}

static void fit_to_disks(struct collector *collector)
{
    uint64_t used = 0;
    uint64_t logs = 0;
    uint64_t count = 0;
    LIST_EACH(stream, collector->streams) {
        used += commit_disk_used(*stream);
        logs += (*stream)->store.end;
        count += is_process(*stream);
    }
    uint64_t room = add_u64(store_room(collector->folder), used);
    room = collector->destination
               ? min_u64(room / SHARE_OF_STATE_DISK, add_u64(ship_room(), logs) / SHARE_OF_DISK)
               : room / SHARE_OF_DISK;
    struct rlimit file_size = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &file_size);
    LIST_EACH(stream, collector->streams)
        commit_fit(*stream, min_u64(room / max_u64(count, 1), file_size.rlim_cur));
    collector->next_fit = clock_now() + ROOM_PERIOD;
}

/* A launcher waits for its own ring to go, and takes that to mean that the job's logs are done. */
static void finish_streams(struct collector *collector)
{
    bool is_waiting = false;
    for (int launchers = 0; launchers < 2 && !is_waiting; launchers++) {
        LIST_EACH(each, collector->streams) {
            struct stream *stream = *each;
            if (!stream || !stream->is_ended || is_process(stream) == launchers)
                continue;
            if (!commit_finish(stream)) {
                is_waiting = true;
                continue;
            }
            struct stat ring = {0};
            struct entry *name = table_find(&collector->known, hash_text(0, stream->store.name));
            if (fstat(stream->ring_descriptor, &ring) == 0 && !ring.st_nlink) {
                table_remove(&collector->known, name);
                free(name);
            }
            stream_free(stream);
            *each = NULL;
        }
    }
    LIST_KEEP(collector->streams, stream, *stream);
}

static void do_round(struct collector *collector)
{
    uint64_t horizon = clock_now();
    collector->comes_back_soon = false;
    watch_note_round();
    answer_bell(collector);
    uint64_t processes = 0;
    LIST_EACH(stream, collector->streams)
        processes += is_process(*stream);
    horizon -= processes > 1 ? LAG : 0;
    replay_until(collector, horizon);
    LIST_EACH(stream, collector->streams) {
        add_samples(*stream, horizon);
        if ((*stream)->is_ended && !(*stream)->is_off_cards && !(*stream)->kept.process.is_gone)
            note_death(collector, *stream, horizon);
    }
    table_clear(&collector->job.by_task);
    LIST_EACH(card, collector->job.cards)
        (*card)->silent.count = 0;
    if (clock_now() >= collector->next_fit)
        fit_to_disks(collector);
    LIST_EACH(each, collector->streams) {
        struct stream *stream = *each;
        uint64_t saved = stream->ring->saved;
        commit_tend(stream);
        watch_note_saved(stream->watched);
        if (stream->ring->saved != saved || stream->is_closed)
            thread_wake(&stream->ring->beat);
        if (collector->destination && !collector->has_swept && !stream->is_dead) {
            collector->has_swept = true;
            spool_sweep("..");
        }
    }
    finish_streams(collector);
}

/* A new process could arrive just as we leave, see our lock, and start no collector of its own. But
 * it makes its files before it tries the lock. So we unlock first, then look once more, and stay if
 * any new files are there. */
static bool may_end(struct collector *collector)
{
    uint64_t unusable = scan(collector, true);
    if (collector->streams.count || watch_is_stopping())
        return false;
    /* This fails, as it should, if a process has just put its files there. */
    if (collector->is_spool)
        rmdir(collector->path);
    flock(collector->folder, LOCK_UN);
    if (scan(collector, false) == unusable || flock(collector->folder, LOCK_EX | LOCK_NB) != 0)
        return true;
    scan(collector, true);
    return false;
}

int collect(int folder)
{
    static struct collector collector;
    static char path[PATH_MAX];
    if (!getcwd(path, sizeof path))
        return EXIT_FAILURE;
    collector =
        (struct collector){.job.observer = kept_observer(),
                           .folder = folder,
                           .path = path,
                           .is_spool = text_starts(text_file_name(path), PLACE_SPOOL_PREFIX),
                           .bell = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                           .news = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    if (collector.bell >= 0 &&
        inotify_add_watch(collector.bell, ".", IN_ATTRIB | IN_MOVED_TO | IN_CLOSE_WRITE) < 0)
        collector.bell = -1;
    if (!watch_start(collector.news))
        return EXIT_FAILURE;
    scan(&collector, true);
    for (;;) {
        do_round(&collector);
        if (!collector.streams.count && may_end(&collector))
            return EXIT_SUCCESS;
        struct pollfd sources[] = {{collector.bell, POLLIN, 0}, {collector.news, POLLIN, 0}};
        poll(sources, COUNT_OF(sources),
             collector.comes_back_soon ? BUSY_MILLISECONDS
             : collector.bell < 0      ? 5 * BUSY_MILLISECONDS
                                       : IDLE_MILLISECONDS);
    }
}
