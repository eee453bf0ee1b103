/* Whatever the pieces, the limits and the shortages, what was kept reads back the same. */
#include "../suite.h"

#include "base/rng.h"
#include "body/replay.h"
#include "observe/metrics.h"

#include <sys/param.h>

enum {
    BODY_SIZE = 3 * REPLAY_SMALL_BODY,
    SEEDS = 40,
};

static struct rng rng;
static bool memory_is_short;
static char body[BODY_SIZE];
static struct loop *loop;
static struct task owner;
static bool woken;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names */
void *__real_realloc(void *old, size_t size);
void *__wrap_realloc(void *old, size_t size);

void *__wrap_realloc(void *old, size_t size)
{
    return memory_is_short && rng_next(&rng) % 3 == 0 ? NULL : __real_realloc(old, size);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static int64_t draw(int64_t most)
{
    return rng_between(&rng, 0, most);
}

static void on_wake(struct task *task)
{
    (void)task;
    woken = true;
}

static void await_wake(void)
{
    for (woken = false; !woken;) {
        loop_turn();
    }
}

static void set_up(void)
{
    loop = loop_new();
    loop_enter(loop);
    task_init(&owner, on_wake);
}

static void tear_down(void)
{
    task_fini(&owner);
    loop_free(loop);
}

/* Returns how far the reader has moved, which is 0 when it waits or is at the end. */
static int64_t read_some(struct replay *replay, int64_t offset)
{
    const char *data = NULL;
    ssize_t count = offset < replay->length ? replay_read(replay, offset, &data) : IO_AGAIN;
    if (count == IO_AGAIN) {
        return 0;
    }
    ck_assert(count > 0 && offset + count <= replay->length);
    ck_assert(memcmp(data, body + offset, (size_t)count) == 0);
    return 1 + draw(count - 1);
}

/* Two readers at different places, as an attempt and its hedge are. */
static void assert_reads_back(struct replay *replay)
{
    int64_t first = 0;
    int64_t second = draw(replay->length);
    while (first < replay->length || second < replay->length) {
        int64_t before = first + second;
        first += read_some(replay, first);
        second += read_some(replay, second);
        if (first + second == before) {
            await_wake();
        }
    }
}

static void assert_accounted(int64_t length, const struct process_settings *limits)
{
    int64_t memory = metric_get(METRIC_REPLAY_MEMORY_BYTES);
    int64_t disk = metric_get(METRIC_REPLAY_DISK_BYTES);
    ck_assert_int_eq(memory + disk, length);
    ck_assert_int_le(memory, limits->replay_memory);
    ck_assert_int_le(disk, limits->replay_disk);
}

START_TEST(what_was_kept_reads_back)
{
    rng = (struct rng){(uint64_t)_i};
    for (size_t i = 0; i < BODY_SIZE; i += sizeof(uint64_t)) {
        memcpy(body + i, &(uint64_t){rng_next(&rng)}, sizeof(uint64_t));
    }
    struct process_settings limits = {.replay_memory = draw(BODY_SIZE),
                                      .replay_disk = draw(BODY_SIZE)};
    int64_t size = draw(BODY_SIZE);
    int64_t expected = _i % 2 ? size : -1;
    memory_is_short = _i % 3 == 0;

    struct replay replay = {.owner = &owner};
    for (bool kept = true; kept && replay.length < size;) {
        while (replay_must_wait(&replay)) {
            await_wake();
        }
        int64_t before = replay.length;
        int64_t piece = draw(MIN(size - before, 70000));
        kept =
            replay_append(&replay, (struct str){body + before, (size_t)piece}, expected, &limits);
        ck_assert_int_eq(replay.length, kept ? before + piece : before);
        ck_assert(kept || memory_is_short || size > MAX(limits.replay_memory, limits.replay_disk));
        assert_accounted(replay.length, &limits);
    }
    assert_reads_back(&replay);
    replay_fini(&replay);
    assert_accounted(0, &limits);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, what_was_kept_reads_back, 0, SEEDS);
}
