/* An upload over a disk that hangs or fails. A call that blocked the loop would hang the test. */
#include "../suite.h"

#include "body/spill.h"
#include "body/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    BODY_SIZE = 2 * REPLAY_SMALL_BODY,
    PIECE_SIZE = 16 * 1024,
};

enum disk_call {
    CALL_CREATE,
    CALL_WRITE,
    CALL_READ,
    CALL_CLOSE,
    CALL_NONE,
};

static _Atomic enum disk_call hanging = CALL_NONE; /* its next use waits for `released` */
static _Atomic enum disk_call failing = CALL_NONE;
static _Atomic int file_fd = -1;
static sem_t hung, released, closed;

static bool reach_disk(enum disk_call call)
{
    if (hanging == call) {
        hanging = CALL_NONE;
        sem_post(&hung);
        sem_wait(&released);
    }
    errno = EIO;
    return failing != call;
}

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names */
int __real_unlink(const char *path);
int __wrap_unlink(const char *path);
ssize_t __wrap_pwrite(int fd, const void *data, size_t size, off_t at);
ssize_t __wrap_pread(int fd, void *data, size_t size, off_t at);
int __real_close(int fd);
int __wrap_close(int fd);

int __wrap_unlink(const char *path)
{
    reach_disk(CALL_CREATE);
    return __real_unlink(path);
}

ssize_t __wrap_pwrite(int fd, const void *data, size_t size, off_t at)
{
    file_fd = fd;
    return reach_disk(CALL_WRITE) && lseek(fd, at, SEEK_SET) == at ? write(fd, data, size) : -1;
}

ssize_t __wrap_pread(int fd, void *data, size_t size, off_t at)
{
    return reach_disk(CALL_READ) && lseek(fd, at, SEEK_SET) == at ? read(fd, data, size) : -1;
}

int __wrap_close(int fd)
{
    if (fd == file_fd) {
        file_fd = -1;
        reach_disk(CALL_CLOSE);
        sem_post(&closed);
    }
    return __real_close(fd);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static const struct process_settings limits = {.replay_memory = BODY_SIZE,
                                               .replay_disk = BODY_SIZE};
static char body[BODY_SIZE];
static size_t arrived, consumed;
static struct loop *loop;
static struct task owner;
static struct upload upload;
static struct cursor cursor;

static enum stream_status peek_client(struct stream *stream, struct str *data)
{
    (void)stream;
    *data = (struct str){body + consumed, MIN(PIECE_SIZE, arrived - consumed)};
    if (consumed == BODY_SIZE) {
        return STREAM_END;
    }
    return data->len > 0 ? STREAM_OK : STREAM_AGAIN;
}

static void consume_client(struct stream *stream, size_t count)
{
    (void)stream;
    consumed += count;
}

static enum stream_status status;

/* Plays an attempt that sends all it can get. */
static void run_attempt(struct task *task)
{
    (void)task;
    struct str data;
    while ((status = cursor.stream.ops->peek(&cursor.stream, &data)) == STREAM_OK) {
        ck_assert(memcmp(data.ptr, body + cursor.offset, data.len) == 0);
        cursor.stream.ops->consume(&cursor.stream, data.len);
    }
}

/* Returns once the attempt waits for the first time. */
static void start_attempt(void)
{
    cursor_init(&cursor, &upload);
    task_wake(&owner);
    loop_turn();
}

static enum stream_status finish_attempt(void)
{
    while (status == STREAM_AGAIN) {
        loop_turn();
    }
    return status;
}

static void set_up(void)
{
    static const struct stream_ops ops = {.peek = peek_client, .consume = consume_client};
    static struct stream client = {.ops = &ops};
    static const struct head request = {.body_length = BODY_SIZE};
    for (size_t i = 0; i < BODY_SIZE; i++) {
        body[i] = (char)(i % 251);
    }
    arrived = BODY_SIZE;
    consumed = 0;
    hanging = failing = CALL_NONE;
    file_fd = -1;
    sem_init(&hung, 0, 0);
    sem_init(&released, 0, 0);
    sem_init(&closed, 0, 0);
    loop = loop_new();
    loop_enter(loop);
    task_init(&owner, run_attempt);
    upload_init(&upload, &client, &request, BODY_SIZE, &limits, &owner);
}

/* Every test ends with its file closed. */
static void tear_down(void)
{
    upload_fini(&upload);
    sem_wait(&closed);
    task_fini(&owner);
    loop_free(loop);
}

static void hang_first_attempt(enum disk_call call)
{
    hanging = call;
    start_attempt();
    sem_wait(&hung);
    ck_assert(status == STREAM_AGAIN && upload.awaits_disk);
}

START_TEST(a_disk_that_hangs_holds_the_client_back)
{
    hang_first_attempt(_i);
    upload_gather(&upload, &owner);
    ck_assert_uint_le(consumed, 2UL * SPILL_BLOCK_SIZE);
    sem_post(&released);
    ck_assert_int_eq(finish_attempt(), STREAM_END);
    start_attempt();
    ck_assert_int_eq(finish_attempt(), STREAM_END);
    ck_assert_int_eq(cursor.offset, BODY_SIZE);
}

START_TEST(a_body_that_is_no_longer_kept_does_not_wait_for_the_disk)
{
    hang_first_attempt(CALL_WRITE);
    upload_stop_keeping(&upload);
    run_attempt(&owner);
    ck_assert_int_eq(status, STREAM_END);
    sem_post(&released);
}

START_TEST(a_request_can_end_while_the_disk_hangs)
{
    hang_first_attempt(_i);
    upload_fini(&upload);
    sem_post(&released);
}

START_TEST(a_replay_waits_for_a_slow_read_and_nobody_for_a_slow_close)
{
    start_attempt();
    ck_assert_int_eq(finish_attempt(), STREAM_END);
    hanging = CALL_READ;
    start_attempt();
    while (sem_trywait(&hung) != 0) {
        task_wake(&owner);
        loop_turn();
    }
    ck_assert(status == STREAM_AGAIN && upload.awaits_disk && cursor.offset == 0);
    sem_post(&released);
    ck_assert_int_eq(finish_attempt(), STREAM_END);
    hanging = CALL_CLOSE;
    upload_fini(&upload);
    sem_wait(&hung);
    sem_post(&released);
}

START_TEST(a_wait_for_the_client_is_not_blamed_on_the_disk)
{
    arrived = BODY_SIZE / 2;
    hang_first_attempt(CALL_WRITE);
    sem_post(&released);
    while (consumed < arrived) {
        loop_turn();
    }
    ck_assert(status == STREAM_AGAIN && !upload.awaits_disk);
}

START_TEST(a_failed_write_loses_nothing_and_a_failed_read_fails_the_replay)
{
    failing = _i;
    start_attempt();
    ck_assert_int_eq(finish_attempt(), STREAM_END);
    start_attempt();
    ck_assert_int_eq(finish_attempt(), _i == CALL_WRITE ? STREAM_END : STREAM_FAILED);
    ck_assert(!upload.lost && !upload.failed);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_disk_that_hangs_holds_the_client_back, CALL_CREATE, CALL_READ);
    tcase_add_test(tests, a_body_that_is_no_longer_kept_does_not_wait_for_the_disk);
    tcase_add_loop_test(tests, a_request_can_end_while_the_disk_hangs, CALL_CREATE, CALL_READ);
    tcase_add_test(tests, a_replay_waits_for_a_slow_read_and_nobody_for_a_slow_close);
    tcase_add_test(tests, a_wait_for_the_client_is_not_blamed_on_the_disk);
    tcase_add_loop_test(tests, a_failed_write_loses_nothing_and_a_failed_read_fails_the_replay,
                        CALL_WRITE, CALL_CLOSE);
}
