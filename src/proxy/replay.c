/*
 * A small body stays in memory and a large one goes to a file; each takes over when the other is
 * full. So the file holds one stretch of the body, and memory holds what is before and after it.
 */
#include "proxy/replay.h"

#include "observe/metrics.h"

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

/* Not O_TMPFILE, which the overlay file system of containers lacks before Linux 6.10. */
static int open_unlinked_file(void)
{
    const char *directory = getenv("TMPDIR");
    char path[PATH_MAX];
    /* /tmp is often memory, which would defeat the purpose. */
    (void)snprintf(path, sizeof path, "%s/retryd-XXXXXX",
                   directory && directory[0] ? directory : "/var/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(path);
    }
    return fd;
}

static bool start_file(struct replay *replay)
{
    if (!make_room(replay, 0, -1)) {
        return false;
    }
    replay->store->fd = open_unlinked_file();
    replay->store->file_start = replay->length;
    return replay->store->fd >= 0;
}

/* Only the file's own end can grow, and a short write means that the disk is full. */
static bool extend_file(struct replay *replay, struct str data)
{
    if ((!replay->store || replay->store->fd < 0) && !start_file(replay)) {
        return false;
    }
    struct replay_store *store = replay->store;
    if (store->file_start + store->file_length != replay->length ||
        pwrite(store->fd, data.ptr, data.len, store->file_length) != (ssize_t)data.len) {
        return false;
    }
    store->file_length += (int64_t)data.len;
    return true;
}

static bool keep_on_disk(struct replay *replay, struct str data, int64_t limit)
{
    if (!metric_reserve(METRIC_REPLAY_DISK_BYTES, (int64_t)data.len, limit)) {
        return false;
    }
    if (!extend_file(replay, data)) {
        metric_add(METRIC_REPLAY_DISK_BYTES, -(int64_t)data.len);
        return false;
    }
    return true;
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
