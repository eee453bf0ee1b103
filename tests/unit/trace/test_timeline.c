/* The queue behind a tail, and a timeline's two JSON forms when memory is short. */
#include "../http/fixture.h"

#include "trace/otlp.h"
#include "trace/tail.h"
#include "trace/trace.h"

#include <stdlib.h>

static struct loop *loop;
static struct task reader;
static int wakes;
static int allocations_left;

static void on_woken(struct task *task)
{
    (void)task;
    wakes++;
}

static void setup(void)
{
    loop = loop_new();
    loop_enter(loop);
    task_init(&reader, on_woken);
    wakes = 0;
}

static void teardown(void)
{
    json_set_alloc_funcs(malloc, free);
    task_fini(&reader);
    loop_free(loop);
    buffer_free_spares();
}

/* A request with one attempt. Returns its timeline, held, or NULL if it had none. */
static struct timeline *serve_held(const char *upstream, const char *path)
{
    struct request request = {.head = head_from("GET / HTTP/1.1\r\nHost: a"),
                              .path = str_from(path)};
    trace_begin(&request, 1);
    struct timeline *timeline = request.timeline;
    if (timeline) {
        struct endpoint endpoint = {.name = STR("http://app.test:80")};
        struct timeline_attempt *attempt =
            timeline_add(timeline_hold(timeline), &request, upstream, &endpoint);
        attempt->end_us = attempt->start_us;
        attempt->failure = FAILURE_RESET;
        attempt->cause = "the connection was reset";
    }
    trace_end(&request, &(struct request_ending){.upstream = upstream, .status = 502});
    return timeline;
}

static void serve(const char *upstream, const char *path)
{
    timeline_release(serve_held(upstream, path));
}

static int drain(struct tail *tail)
{
    int count = 0;
    for (json_t *line; (line = tail_read(tail)) != NULL; count++) {
        json_decref(line);
    }
    return count;
}

START_TEST(a_request_that_nobody_watches_has_no_timeline)
{
    ck_assert_ptr_null(serve_held("app", "/"));
    tail_close(tail_open(NULL, &reader));
    ck_assert_ptr_null(serve_held("app", "/"));
}

START_TEST(a_line_wakes_the_reader_and_is_safe_to_print)
{
    struct tail *tail = tail_open(NULL, &reader);
    serve("app", "/a\x1b[2J?secret");
    loop_turn();
    ck_assert_int_eq(wakes, 1);
    json_t *line = tail_read(tail);
    const char *path = "";
    const char *replica = "";
    json_unpack(line, "{ss s[{ss}]}", "path", &path, "attempts", "replica", &replica);
    ck_assert_str_eq(path, "/a\\x1b[2J");
    ck_assert_str_eq(replica, "app.test:80");
    json_decref(line);
    tail_close(tail);
}

static const struct {
    const char *wanted;
    int lines;
} filters[] = {{NULL, 2},         {"app", 1},          {"ap", 0},
               {"Api.Test", 1},   {"api.test:443", 1}, {"https://api.test:443", 1},
               {"api.test:80", 0}};

START_TEST(a_tail_gets_only_its_upstreams_requests)
{
    struct tail *tail = tail_open(filters[_i].wanted, &reader);
    serve("app", "/");
    serve("https://api.test:443", "/");
    ck_assert_int_eq(drain(tail), filters[_i].lines);
    tail_close(tail);
}

START_TEST(a_slow_reader_loses_lines_and_costs_another_none)
{
    struct tail *slow = tail_open(NULL, &reader);
    struct tail *quick = tail_open(NULL, &reader);
    int read = 0;
    for (int i = 0; i < TAIL_QUEUE_SIZE + 5; i++) {
        serve("app", "/");
        read += drain(quick);
    }
    ck_assert_int_eq(read, TAIL_QUEUE_SIZE + 5);
    ck_assert_uint_eq(tail_take_lost(quick), 0);
    ck_assert_uint_eq(tail_take_lost(slow), 5);
    ck_assert_uint_eq(tail_take_lost(slow), 0);
    tail_close(slow);
    tail_close(quick);
}

static void *failing_malloc(size_t size)
{
    return allocations_left-- == 0 ? NULL : malloc(size);
}

START_TEST(a_line_is_whole_or_counted_as_lost)
{
    struct tail *tail = tail_open(NULL, &reader);
    json_set_alloc_funcs(failing_malloc, free);
    for (int turn = 0; turn == 0 || allocations_left < 0; turn++) {
        serve("app", "/");
        allocations_left = turn;
        int lines = drain(tail);
        ck_assert_int_eq(lines, allocations_left >= 0);
        ck_assert_uint_eq(tail_take_lost(tail), !lines);
    }
    tail_close(tail);
}

static void assert_has_both_spans(const struct buffer *body)
{
    json_t *spans = NULL;
    json_t *root = json_loadb(buffer_bytes(body).ptr, buffer_bytes(body).len, 0, NULL);
    json_unpack(root, "{s[{s[{so}]}]}", "resourceSpans", "scopeSpans", "spans", &spans);
    ck_assert_uint_eq(json_array_size(spans), 2);
    json_decref(root);
}

START_TEST(a_batch_is_whole_or_not_at_all)
{
    struct tail *tail = tail_open(NULL, &reader);
    struct timeline *timeline = serve_held("needs \"escapes\"", "/");
    struct list batch;
    list_init(&batch);
    list_append(&batch, &timeline->queued);
    json_set_alloc_funcs(failing_malloc, free);
    for (int turn = 0, failed = true; failed; turn++) {
        allocations_left = turn;
        struct buffer *body = otlp_encode(&batch, "retryd");
        failed = allocations_left < 0;
        allocations_left = -1;
        if (body || !failed) {
            assert_has_both_spans(body);
        }
        buffer_release(&body);
    }
    timeline_release(timeline);
    tail_close(tail);
}

START_TEST(rejected_spans_are_a_number_or_a_string)
{
    ck_assert_int_eq(otlp_rejected(STR("{\"partialSuccess\":{\"rejectedSpans\":3}}")), 3);
    ck_assert_int_eq(otlp_rejected(STR("{\"partialSuccess\":{\"rejectedSpans\":\"4\"}}")), 4);
    ck_assert_int_eq(otlp_rejected(STR("{\"partialSuccess\":{\"rejectedSpans\":-1}}")), 0);
    ck_assert_int_eq(otlp_rejected(STR("{\"partialSuccess\":{\"rejectedSpans\":\"1x\"}}")), 0);
    ck_assert_int_eq(otlp_rejected(STR("OK")), 0);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_test(tests, a_request_that_nobody_watches_has_no_timeline);
    tcase_add_test(tests, a_line_wakes_the_reader_and_is_safe_to_print);
    tcase_add_loop_test(tests, a_tail_gets_only_its_upstreams_requests, 0, COUNT_OF(filters));
    tcase_add_test(tests, a_slow_reader_loses_lines_and_costs_another_none);
    tcase_add_test(tests, a_line_is_whole_or_counted_as_lost);
    tcase_add_test(tests, a_batch_is_whole_or_not_at_all);
    tcase_add_test(tests, rejected_spans_are_a_number_or_a_string);
}
