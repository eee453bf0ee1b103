/*
 * Every system call on a spill file is made by one background thread, so that a slow disk holds up
 * only the requests that use it. The thread starts with the first file.
 *
 * A file has one job with the thread at a time: to write a block, or to read one. The rest of its
 * state belongs to its event loop, where a task of its own starts each job and takes the result.
 */
#include "body/spill.h"

#include "observe/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* A copy in memory of some of the file's bytes. */
struct block {
    char *data;
    int64_t start;
    size_t length;
};

enum job {
    JOB_NONE,
    JOB_WRITE,
    JOB_READ,
};

struct spill {
    struct task task;
    struct doorbell doorbell;
    struct task *owner;
    bool owner_waits;
    bool write_failed;
    bool read_failed;
    struct block writing; /* stays for good if its write fails */
    struct block filling; /* follows `writing`, and ends the file */
    struct block loading;
    struct block loaded[2]; /* one each for an attempt and its hedge */

    enum job job;
    _Atomic bool job_done;
    int job_error; /* an errno, or 0 */
    int fd;

    /* Under the disk's lock. */
    struct list link;
    bool abandoned;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct list queue;
    const struct spill *serving;
    bool started;
} disk = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_work = PTHREAD_COND_INITIALIZER,
    .queue = {&disk.queue, &disk.queue},
};

static const char *spill_directory(void)
{
    const char *directory = getenv("TMPDIR");
    /* /tmp is often memory, which would defeat the purpose. */
    return directory && directory[0] ? directory : "/var/tmp";
}

static void destroy(struct spill *spill)
{
    if (spill->fd >= 0) {
        close(spill->fd);
    }
    free(spill->writing.data);
    free(spill->filling.data);
    free(spill->loading.data);
    free(spill->loaded[0].data);
    free(spill->loaded[1].data);
    free(spill);
}

/* ---- On the disk's thread ---- */

/* O_TMPFILE would do, but the overlay file system of containers lacks it before Linux 6.10. */
static int create_file(void)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/retryd-XXXXXX", spill_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(path);
    }
    return fd;
}

/* Returns an errno, or 0. */
static int do_job(struct spill *spill)
{
    if (spill->fd < 0) {
        spill->fd = create_file();
    }
    if (spill->fd < 0) {
        return errno;
    }
    const struct block *block = spill->job == JOB_WRITE ? &spill->writing : &spill->loading;
    for (size_t done = 0; done < block->length;) {
        off_t at = block->start + (off_t)done;
        ssize_t count = spill->job == JOB_WRITE
                            ? pwrite(spill->fd, block->data + done, block->length - done, at)
                            : pread(spill->fd, block->data + done, block->length - done, at);
        if (count <= 0) {
            return count < 0 ? errno : EIO;
        }
        done += (size_t)count;
    }
    return 0;
}

/* Called with the lock, which it gives up while it waits for the disk. */
static void serve(struct spill *spill)
{
    bool closing = spill->abandoned;
    disk.serving = closing ? NULL : spill;
    pthread_mutex_unlock(&disk.lock);
    if (closing) {
        destroy(spill);
    } else {
        spill->job_error = do_job(spill);
    }
    pthread_mutex_lock(&disk.lock);
    disk.serving = NULL;
    if (!closing && !spill->abandoned) {
        spill->job_done = true;
        doorbell_ring(&spill->doorbell);
    }
}

static void *run_disk(void *unused)
{
    pthread_mutex_lock(&disk.lock);
    for (;;) {
        while (list_is_empty(&disk.queue)) {
            pthread_cond_wait(&disk.has_work, &disk.lock);
        }
        struct spill *spill = CONTAINER_OF(disk.queue.next, struct spill, link);
        list_remove(&spill->link);
        serve(spill);
    }
    return unused;
}

/* ---- On the event loop ---- */

/* Nobody joins the thread, so that a disk that hangs cannot hold up the exit. */
static bool start_disk(void)
{
    pthread_t thread;
    pthread_mutex_lock(&disk.lock);
    if (!disk.started && pthread_create(&thread, NULL, run_disk, NULL) == 0) {
        pthread_detach(thread);
        disk.started = true;
    }
    bool started = disk.started;
    pthread_mutex_unlock(&disk.lock);
    return started;
}

static int64_t end_of(const struct block *block)
{
    return block->start + (int64_t)block->length;
}

static void discard(struct block *block)
{
    free(block->data);
    *block = (struct block){0};
}

static void start_job(struct spill *spill, enum job job)
{
    spill->job = job;
    spill->job_done = false;
    pthread_mutex_lock(&disk.lock);
    list_append(&disk.queue, &spill->link);
    pthread_mutex_unlock(&disk.lock);
    pthread_cond_signal(&disk.has_work);
}

static void finish_write(struct spill *spill)
{
    if (spill->job_error == 0) {
        discard(&spill->writing);
        return;
    }
    spill->write_failed = true;
    LOG(LEVEL_WARN, "spill failed", LOG_TEXT("directory", spill_directory()),
        LOG_TEXT("cause", strerror(spill->job_error)));
}

static void finish_read(struct spill *spill)
{
    if (spill->job_error != 0) {
        spill->read_failed = true;
        discard(&spill->loading);
        return;
    }
    if (spill->loaded[0].data) {
        discard(&spill->loaded[1]);
        spill->loaded[1] = spill->loaded[0];
    }
    spill->loaded[0] = spill->loading;
    spill->loading = (struct block){0};
}

/* A read goes before a write, since an attempt is waiting for it. */
static void run_spill(struct task *task)
{
    struct spill *spill = CONTAINER_OF(task, struct spill, task);
    if (spill->job != JOB_NONE && !spill->job_done) {
        return;
    }
    if (spill->job == JOB_WRITE) {
        finish_write(spill);
    } else if (spill->job == JOB_READ) {
        finish_read(spill);
    }
    spill->job = JOB_NONE;
    if (spill->loading.data) {
        start_job(spill, JOB_READ);
    } else if (spill->filling.length > 0 && !spill->write_failed) {
        spill->writing = spill->filling;
        spill->filling = (struct block){.start = end_of(&spill->writing)};
        start_job(spill, JOB_WRITE);
    }
    if (spill->owner_waits) {
        spill->owner_waits = false;
        task_wake(spill->owner);
    }
}

struct spill *spill_new(struct task *owner)
{
    struct spill *spill = start_disk() ? malloc(sizeof *spill) : NULL;
    if (spill) {
        *spill = (struct spill){.owner = owner, .fd = -1};
        list_init(&spill->link);
        task_init(&spill->task, run_spill);
        doorbell_init(&spill->doorbell, &spill->task);
    }
    return spill;
}

void spill_set_owner(struct spill *spill, struct task *owner)
{
    spill->owner = owner;
}

/* One that has no file yet is freed here, or they would pile up behind a disk that hangs. */
void spill_free(struct spill *spill)
{
    if (!spill) {
        return;
    }
    task_fini(&spill->task);
    pthread_mutex_lock(&disk.lock);
    doorbell_fini(&spill->doorbell);
    list_remove(&spill->link);
    if (disk.serving == spill || spill->fd >= 0) {
        spill->abandoned = true;
        list_append(&disk.queue, &spill->link);
        pthread_cond_signal(&disk.has_work);
    } else {
        destroy(spill);
    }
    pthread_mutex_unlock(&disk.lock);
}

bool spill_append(struct spill *spill, struct str data)
{
    struct block *block = &spill->filling;
    char *grown = spill->write_failed ? NULL : realloc(block->data, block->length + data.len);
    if (!grown) {
        return false;
    }
    memcpy(grown + block->length, data.ptr, data.len);
    block->data = grown;
    block->length += data.len;
    task_wake(&spill->task);
    return true;
}

bool spill_must_wait(struct spill *spill)
{
    bool behind = spill->filling.length >= SPILL_BLOCK_SIZE && !spill->write_failed;
    spill->owner_waits |= behind;
    return behind;
}

/* A block that ends at `offset` is one that this reader has finished with. */
static bool load(struct spill *spill, int64_t offset)
{
    for (int i = 0; i < 2; i++) {
        if (end_of(&spill->loaded[i]) == offset) {
            discard(&spill->loaded[i]);
        }
    }
    int64_t written = spill->filling.start - (int64_t)spill->writing.length;
    size_t length = (size_t)MIN(SPILL_BLOCK_SIZE, written - offset);
    spill->loading = (struct block){malloc(length), offset, length};
    task_wake(&spill->task);
    return spill->loading.data != NULL;
}

ssize_t spill_read(struct spill *spill, int64_t offset, const char **data)
{
    const struct block *blocks[] = {&spill->loaded[0], &spill->loaded[1], &spill->writing,
                                    &spill->filling};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        if (blocks[i]->start <= offset && offset < end_of(blocks[i])) {
            *data = blocks[i]->data + (offset - blocks[i]->start);
            return end_of(blocks[i]) - offset;
        }
    }
    if (spill->read_failed || (!spill->loading.data && !load(spill, offset))) {
        return IO_FAILED;
    }
    spill->owner_waits = true;
    return IO_AGAIN;
}
