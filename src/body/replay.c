/*
 * A small body stays in memory and a large one goes to a file; each takes over when the other is
 * full. So the file holds one stretch of the body, and memory holds what is before and after it.
 */
#include "body/replay.h"

#include "base/quota.h"
#include "body/spill.h"
#include "observe/metrics.h"

#include <stdlib.h>
#include <sys/param.h>

struct replay_store {
    struct spill *file;
    int64_t file_start;
    int64_t file_length;
    int64_t capacity;
    char memory[];
};

/* What all the bodies of the process hold. */
static struct quota memory_quota;
static struct quota disk_quota;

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
        *store = (struct replay_store){0};
    }
    store->capacity = capacity;
    replay->store = store;
    return true;
}

static bool keep_in_memory(struct replay *replay, struct str data, int64_t expected, int64_t limit)
{
    int64_t size = (int64_t)data.len;
    int64_t used = memory_length(replay);
    if (!quota_take(&memory_quota, size, limit)) {
        return false;
    }
    if (!make_room(replay, used + size, expected)) {
        quota_give_back(&memory_quota, size);
        return false;
    }
    memcpy(replay->store->memory + used, data.ptr, data.len);
    metric_add(METRIC_REPLAY_MEMORY_BYTES, size);
    return true;
}

/* Once memory holds what follows the file's stretch, the file cannot grow. */
static bool file_can_grow(const struct replay *replay)
{
    const struct replay_store *store = replay->store;
    return !store->file || store->file_start + store->file_length == replay->length;
}

static bool keep_on_disk(struct replay *replay, struct str data, int64_t limit)
{
    int64_t size = (int64_t)data.len;
    if (!make_room(replay, 0, -1) || !file_can_grow(replay) ||
        !quota_take(&disk_quota, size, limit)) {
        return false;
    }
    struct replay_store *store = replay->store;
    if (!store->file) {
        store->file = spill_new(replay->owner);
        store->file_start = replay->length;
    }
    if (!store->file || !spill_append(store->file, data)) {
        quota_give_back(&disk_quota, size);
        return false;
    }
    store->file_length += size;
    metric_add(METRIC_REPLAY_DISK_BYTES, size);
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

bool replay_is_spilled(const struct replay *replay)
{
    return file_length(replay) > 0;
}

bool replay_must_wait(struct replay *replay)
{
    return file_length(replay) > 0 && spill_must_wait(replay->store->file);
}

ssize_t replay_read(struct replay *replay, int64_t offset, const char **data)
{
    const struct replay_store *store = replay->store;
    if (offset < store->file_start) {
        *data = store->memory + offset;
        return store->file_start - offset;
    }
    if (offset < store->file_start + store->file_length) {
        return spill_read(store->file, offset - store->file_start, data);
    }
    *data = store->memory + (offset - store->file_length);
    return replay->length - offset;
}

struct replay replay_move(struct replay *from, struct task *owner)
{
    struct replay moved = {owner, from->store, from->length};
    if (moved.store && moved.store->file) {
        spill_set_owner(moved.store->file, owner);
    }
    *from = (struct replay){.owner = from->owner};
    return moved;
}

void replay_fini(struct replay *replay)
{
    struct replay_store *store = replay->store;
    if (!store) {
        return;
    }
    quota_give_back(&memory_quota, memory_length(replay));
    quota_give_back(&disk_quota, store->file_length);
    metric_add(METRIC_REPLAY_MEMORY_BYTES, -memory_length(replay));
    metric_add(METRIC_REPLAY_DISK_BYTES, -store->file_length);
    spill_free(store->file);
    free(store);
    *replay = (struct replay){.owner = replay->owner};
}
