/*
 * A small body stays in memory and a large one goes to a file; each takes over when the other is
 * full. So the file holds one stretch of the body, and memory holds what is before and after it.
 */
#include "body/replay.h"

#include "observe/log.h"
#include "observe/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 * 1024
};

struct replay_store {
    int fd;
    bool disk_failed;
    int64_t file_start;
    int64_t file_length;
    int64_t capacity;
    char memory[];
};

static int64_t file_length(const struct replay *replay)
{
    return replay->store ? replay->store->file_length : 0;
}

static int64_t memory_length(const struct replay *replay)
{
    return replay->length - file_length(replay);
}

/* Never more than twice what has arrived: a declared length is only a claim. */
static bool make_room(struct replay *replay, int64_t needed, int64_t expected)
{
    struct replay_store *old = replay->store;
    if (old && needed <= old->capacity) {
        return true;
    }
    bool first = old == NULL;
    int64_t capacity = MAX(needed, first ? 0 : 2 * old->capacity);
    if (expected >= needed) {
        capacity = MIN(2 * needed, expected);
    }
    struct replay_store *store = realloc(old, sizeof *store + (size_t)capacity);
    if (!store) {
        return false;
    }
    if (first) {
        *store = (struct replay_store){.fd = -1};
    }
    store->capacity = capacity;
    replay->store = store;
    return true;
}

static bool keep_in_memory(struct replay *replay, struct str data, int64_t expected, int64_t limit)
{
    int64_t size = (int64_t)data.len;
    int64_t used = memory_length(replay);
    if (!metric_reserve(METRIC_REPLAY_MEMORY_BYTES, size, limit)) {
        return false;
    }
    if (!make_room(replay, used + size, expected)) {
        metric_add(METRIC_REPLAY_MEMORY_BYTES, -size);
        return false;
    }
    memcpy(replay->store->memory + used, data.ptr, data.len);
    return true;
}

static const char *spill_directory(void)
{
    const char *directory = getenv("TMPDIR");
    /* /tmp is often memory, which would defeat the purpose. */
    return directory && directory[0] ? directory : "/var/tmp";
}

/* Not O_TMPFILE, which the overlay file system of containers lacks before Linux 6.10. */
static bool start_file(struct replay_store *store, int64_t start)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/retryd-XXXXXX", spill_directory());
    store->fd = mkostemp(path, O_CLOEXEC);
    if (store->fd < 0) {
        return false;
    }
    unlink(path);
    store->file_start = start;
    return true;
}

/* After a short write, the next one tells what is wrong. */
static bool extend_file(struct replay_store *store, struct str data)
{
    for (size_t done = 0; done < data.len;) {
        ssize_t count = write(store->fd, data.ptr + done, data.len - done);
        if (count < 0) {
            return false;
        }
        done += (size_t)count;
    }
    store->file_length += (int64_t)data.len;
    return true;
}

/* Once memory holds what follows the file's stretch, the file cannot grow. */
static bool file_can_grow(const struct replay *replay)
{
    const struct replay_store *store = replay->store;
    return !store->disk_failed &&
           (store->fd < 0 || store->file_start + store->file_length == replay->length);
}

static bool keep_on_disk(struct replay *replay, struct str data, int64_t limit)
{
    if (!make_room(replay, 0, -1) || !file_can_grow(replay) ||
        !metric_reserve(METRIC_REPLAY_DISK_BYTES, (int64_t)data.len, limit)) {
        return false;
    }
    struct replay_store *store = replay->store;
    if ((store->fd >= 0 || start_file(store, replay->length)) && extend_file(store, data)) {
        return true;
    }
    const char *cause = strerror(errno);
    LOG(LEVEL_WARN, "spill failed", LOG_TEXT("directory", spill_directory()),
        LOG_TEXT("cause", cause));
    store->disk_failed = true;
    metric_add(METRIC_REPLAY_DISK_BYTES, -(int64_t)data.len);
    return false;
}

bool replay_append(struct replay *replay, struct str data, int64_t expected,
                   const struct process_settings *limits)
{
    if (data.len == 0) {
        return true;
    }
    int64_t length = replay->length + (int64_t)data.len;
    bool small = MAX(length, expected) <= REPLAY_SMALL_BODY && file_length(replay) == 0;
    bool kept = (small && keep_in_memory(replay, data, expected, limits->replay_memory)) ||
                keep_on_disk(replay, data, limits->replay_disk) ||
                (!small && keep_in_memory(replay, data, expected, limits->replay_memory));
    if (kept) {
        replay->length = length;
    }
    return kept;
}

static struct str read_file(const struct replay_store *store, int64_t position)
{
    static _Thread_local char window[READ_SIZE];
    size_t size = (size_t)MIN(READ_SIZE, store->file_length - position);
    ssize_t count = pread(store->fd, window, size, position);
    return (struct str){window, count > 0 ? (size_t)count : 0};
}

struct str replay_read(struct replay *replay, int64_t offset)
{
    const struct replay_store *store = replay->store;
    if (offset < store->file_start) {
        return (struct str){store->memory + offset, (size_t)(store->file_start - offset)};
    }
    if (offset < store->file_start + store->file_length) {
        return read_file(store, offset - store->file_start);
    }
    return (struct str){store->memory + (offset - store->file_length),
                        (size_t)(replay->length - offset)};
}

void replay_fini(struct replay *replay)
{
    struct replay_store *store = replay->store;
    if (!store) {
        return;
    }
    metric_add(METRIC_REPLAY_MEMORY_BYTES, -memory_length(replay));
    if (store->fd >= 0) {
        metric_add(METRIC_REPLAY_DISK_BYTES, -store->file_length);
        close(store->fd);
    }
    free(store);
    *replay = (struct replay){0};
}
