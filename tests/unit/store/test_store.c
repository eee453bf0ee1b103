/* Jobs: their groups, their failures, and those that nobody waits for. */
#include "../suite.h"
#include "store/store.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct test_job {
    struct store_job job;
    const char *sql;
    bool holds; /* keeps the store's thread until the test lets it go */
    int64_t now_us, rows;
};

static char directory[] = "/tmp/retryd-store-XXXXXX";
static char path[sizeof directory + 16];
static struct store *store;
static struct loop *loop;
static struct task task;
static sem_t held, let_go;
static atomic_int freed;

static void run_job(struct store_job *job, struct db *db)
{
    struct test_job *test = CONTAINER_OF(job, struct test_job, job);
    if (test->holds) {
        sem_post(&held);
        sem_wait(&let_go);
    }
    db_run(db, test->sql, NULL);
    sqlite3_stmt *row = db_row(db, "SELECT count(*) FROM keys", NULL);
    test->rows = row ? db_int(row, 0) : -1;
    test->now_us = db_now_us(db);
}

static void free_job(struct store_job *job)
{
    free(CONTAINER_OF(job, struct test_job, job));
    freed++;
}

static struct test_job *submit(const char *sql, bool holds, struct task *waiter)
{
    struct test_job *test = malloc(sizeof *test);
    ck_assert_ptr_nonnull(test);
    *test = (struct test_job){{.run = run_job, .free = free_job}, sql, .holds = holds};
    store_submit(store, &test->job, waiter);
    return test;
}

static void hold_store(void)
{
    submit("SELECT 1", true, NULL);
    sem_wait(&held);
}

static enum store_status await(const struct test_job *test)
{
    while (store_status(&test->job) == STORE_PENDING) {
        loop_turn();
    }
    return store_status(&test->job);
}

static void open_store(void)
{
    struct error error;
    store = store_open(&(struct store_settings){path, 1 << 24}, &error);
    ck_assert_msg(store != NULL, "%s", error.text);
}

static void do_nothing(struct task *woken)
{
    (void)woken;
}

static void set_up(void)
{
    memcpy(directory + sizeof directory - 7, "XXXXXX", 7);
    ck_assert_ptr_nonnull(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/store.db", directory);
    freed = 0;
    sem_init(&held, 0, 0);
    sem_init(&let_go, 0, 0);
    loop = loop_new();
    loop_enter(loop);
    task_init(&task, do_nothing);
    open_store();
}

/* A store that was closed leaves only its one file. */
static void tear_down(void)
{
    store_close(store);
    task_fini(&task);
    loop_free(loop);
    ck_assert(unlink(path) == 0 && rmdir(directory) == 0);
}

#define ADD_ROW "INSERT INTO keys VALUES (randomblob(16), x'', 1 << 62, 0, NULL)"

START_TEST(jobs_that_wait_together_share_a_transaction_in_order)
{
    struct test_job *jobs[50];
    hold_store();
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i] = submit(ADD_ROW, false, &task);
        ck_assert_int_eq(store_status(&jobs[i]->job), STORE_PENDING);
    }
    sem_post(&let_go);
    ck_assert_int_eq(await(jobs[0]), STORE_DONE);
    int64_t began_us = jobs[0]->now_us;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        ck_assert_int_eq(await(jobs[i]), STORE_DONE);
        ck_assert_int_eq(jobs[i]->rows, (int64_t)i + 1);
        ck_assert_int_eq(jobs[i]->now_us, began_us);
        store_release(&jobs[i]->job);
    }
}
END_TEST

START_TEST(a_job_that_fails_is_undone_and_its_group_is_not)
{
    hold_store();
    struct test_job *before = submit(ADD_ROW, false, &task);
    struct test_job *bad = submit("INSERT OR FAIL INTO keys VALUES (x'01', x'', 1 << 62, 0, NULL), "
                                  "(x'01', x'', 1 << 62, 0, NULL)",
                                  false, &task);
    struct test_job *after = submit(ADD_ROW, false, &task);
    sem_post(&let_go);
    ck_assert_int_eq(await(after), STORE_DONE);
    ck_assert_int_eq(await(bad), STORE_FAILED);
    ck_assert_int_eq(await(before), STORE_DONE);
    ck_assert_int_eq(after->rows, 2);
    ck_assert_str_eq(store_trouble(store), "constraint failed");
    store_release(&before->job);
    store_release(&bad->job);
    store_release(&after->job);
}
END_TEST

START_TEST(a_job_that_is_let_go_still_runs_and_is_freed_once)
{
    hold_store();
    store_release(&submit(ADD_ROW, false, &task)->job);
    submit(ADD_ROW, false, NULL);
    ck_assert_int_eq(freed, 0);
    sem_post(&let_go);
    store_close(store);
    ck_assert_int_eq(freed, 3);
    open_store();
    struct test_job *count = submit("SELECT 1", false, &task);
    ck_assert_int_eq(await(count), STORE_DONE);
    ck_assert_int_eq(count->rows, 2);
    store_release(&count->job);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, jobs_that_wait_together_share_a_transaction_in_order);
    tcase_add_test(tests, a_job_that_fails_is_undone_and_its_group_is_not);
    tcase_add_test(tests, a_job_that_is_let_go_still_runs_and_is_freed_once);
}
