/* Calls that have no client, over a protocol that shares its connections. */
#include "../config/fixture.h"
#include "call/call.h"
#include "h1/parse.h"
#include "proxy/snapshot.h"
#include "scripted.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define GET "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 7\r\n\r\n"
#define WRITE "a write"

/* Drives one call to its end, with a body from memory, and keeps what came back. */
struct job {
    struct task task;
    struct request request;
    struct stream source;
    struct str unsent;
    struct upload upload;
    struct call call;
    bool done;
    int status;
    char body[32];
    enum failure failure;
    int attempts;
    enum stop stop;
    bool in_doubt;
};

static struct loop *loop;
static struct call_context context;
static struct registry *registry;
static struct snapshot *snapshot;
static int server;

/* ---- The driver ---- */

static enum stream_status peek_source(struct stream *source, struct str *data)
{
    *data = CONTAINER_OF(source, struct job, source)->unsent;
    return data->len > 0 ? STREAM_OK : STREAM_END;
}

static void consume_source(struct stream *source, size_t count)
{
    struct job *job = CONTAINER_OF(source, struct job, source);
    job->unsent = str_skip(job->unsent, count);
}

static enum stream_status read_body(struct job *job)
{
    struct stream *body = &job->call.body;
    struct str data;
    enum stream_status status = STREAM_OK;
    while ((status = body->ops->peek(body, &data)) == STREAM_OK) {
        size_t used = strlen(job->body);
        snprintf(job->body + used, sizeof job->body - used, "%.*s", STR_ARGS(data));
        body->ops->consume(body, data.len);
    }
    return status;
}

static void finish(struct job *job)
{
    const struct retry *retry = &job->call.state.retry;
    job->status = job->call.response ? job->call.response->status : 0;
    job->failure = job->call.body.failure;
    job->attempts = retry->attempts;
    job->stop = retry->stop;
    job->in_doubt = retry->in_doubt;
    job->done = true;
    call_finish(&job->call, job->failure == FAILURE_NONE ? REQUEST_SUCCESS : REQUEST_FAILURE, 0);
    call_fini(&job->call);
    upload_fini(&job->upload);
    task_fini(&job->task);
    free((struct head *)job->request.head);
}

static void run(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    enum call_status status = call_poll(&job->call);
    if (status != CALL_PENDING && (status != CALL_ANSWERED || read_body(job) != STREAM_AGAIN)) {
        finish(job);
    }
}

static void start(struct job *job, const char *text)
{
    static const struct stream_ops source_ops = {.peek = peek_source, .consume = consume_source};
    uint32_t scanned = 0;
    const struct head *head = h1_parse_request(str_from(text), 1024, &scanned).head;
    *job = (struct job){.source.ops = &source_ops, .unsent = STR(WRITE)};
    job->request = (struct request){.context = &context,
                                    .task = &job->task,
                                    .head = head,
                                    .upload = &job->upload,
                                    .path = head->target};
    struct route *route = snapshot_listed_route(snapshot, snapshot->config->upstreams, NULL);
    task_init(&job->task, run);
    upload_init(&job->upload, &job->source, head, route->policy.retry.max_body, &context.process,
                &job->task);
    call_init(&job->call, &job->request, destination_listed(route));
    task_wake(&job->task);
}

/* They all start in one turn. */
static void perform(struct job *jobs, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++) {
        start(&jobs[i], text);
    }
    for (size_t i = 0; i < count; i++) {
        while (!jobs[i].done) {
            loop_turn();
        }
    }
}

/* ---- The upstream ---- */

/* It refuses connections until the test has it listen. */
static int bind_server(void)
{
    struct address address;
    ck_assert(address_from_ip(&address, "127.0.0.1", 0));
    server = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(server, &address.any, address.length), 0);
    ck_assert_int_eq(getsockname(server, &address.any, &address.length), 0);
    return ntohs(address.v4.sin_port);
}

static void configure(const char *settings)
{
    struct error error;
    char text[512];
    snprintf(text, sizeof text,
             "{upstreams: {a: {url: 'http://127.0.0.1:%d', %s}}, dns: {servers: '127.0.0.1:1'},"
             " defaults: {backoff: {base: 1ms}, budget: {min_per_second: 0}}}",
             bind_server(), settings);
    load(text);
    snapshot = snapshot_new(keep_loaded(), NULL, registry, &error);
    ck_assert_ptr_nonnull(snapshot);
    snapshot_activate(snapshot);
    context.process = snapshot->config->process;
    ck_assert(call_context_init(&context, &snapshot->config->dns_servers, &error));
}

static void serve(const char *settings)
{
    configure(settings);
    ck_assert_int_eq(listen(server, 8), 0);
}

static struct protection_view view(void)
{
    return protection_view(&snapshot->listed->state->protection, loop_now_us());
}

static void set_up(void)
{
    loop = loop_new();
    loop_enter(loop);
    registry = registry_new();
    script = (struct script){0};
    context = (struct call_context){0};
}

static void tear_down(void)
{
    ck_assert(view().active == 0 && view().waiting == 0);
    call_context_fini(&context);
    snapshot_release(snapshot);
    registry_free(registry);
    loop_free(loop);
    close(server);
}

/* ---- The tests ---- */

static const struct scripted_answer OK = {.status = 200, .body = "ok"};
static const struct scripted_answer BUSY = {.status = 503, .body = "busy"};
static const struct scripted_answer RESET = {.failure = FAILURE_RESET};
static const struct scripted_answer REFUSED_STREAM = {.failure = FAILURE_RESET,
                                                      .refused_stream = true};
static const struct scripted_answer CUT = {.status = 200, .body = "o", .failure = FAILURE_RESET};

START_TEST(a_call_needs_no_client_to_retry_and_replay_its_body)
{
    struct job job;
    script = (struct script){.answers = {BUSY, BUSY, OK}};
    serve("retry: {unprocessed_statuses: 503}");
    perform(&job, 1, POST);
    ck_assert(job.status == 200 && job.attempts == 3 && job.stop == STOP_NONE);
    ck_assert_str_eq(job.body, "ok");
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(script.uploads[i], WRITE);
    }
}

START_TEST(calls_share_a_dial_up_to_the_protocols_limit)
{
    struct job jobs[4];
    script = (struct script){.answers = {OK, OK, OK, OK}};
    serve("");
    perform(jobs, _i, GET);
    for (int i = 0; i < _i; i++) {
        ck_assert(jobs[i].status == 200 && jobs[i].attempts == 1);
    }
    ck_assert_int_eq(script.connections, (_i + 1) / 2);
    ck_assert_int_eq(script.most_open, 2);
}

START_TEST(one_streams_failure_leaves_its_neighbour_alone)
{
    struct job jobs[2];
    script = (struct script){.answers = {RESET, OK}};
    serve("");
    perform(jobs, 2, POST);
    ck_assert(jobs[0].stop == STOP_NOT_IDEMPOTENT && jobs[0].in_doubt);
    ck_assert(jobs[1].status == 200 && !jobs[1].in_doubt);
    ck_assert_int_eq(script.connections, 1);
}

START_TEST(a_shared_dial_that_fails_counts_once)
{
    struct job jobs[2];
    configure("retry: {max_retries: 0}, breaker: {consecutive_failures: 2, open: 20s}");
    perform(jobs, 2, GET);
    ck_assert(jobs[0].failure == FAILURE_REFUSED && jobs[1].failure == FAILURE_REFUSED);
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
    perform(jobs, 1, GET);
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
}

START_TEST(a_post_on_a_refused_stream_is_sent_again_for_free)
{
    struct job job;
    script = (struct script){.answers = {REFUSED_STREAM, OK}};
    serve("retry: {max_retries: 0}, budget: {ratio: 0}");
    perform(&job, 1, POST);
    ck_assert(job.status == 200 && job.attempts == 1 && !job.in_doubt);
    ck_assert_str_eq(script.uploads[1], WRITE);
    ck_assert_double_eq(view().tokens, 100);
}

START_TEST(a_post_that_is_refused_again_costs_a_retry)
{
    struct job job;
    script = (struct script){.answers = {REFUSED_STREAM, REFUSED_STREAM, OK}};
    serve("budget: {ratio: 0}");
    perform(&job, 1, POST);
    ck_assert(job.status == 200 && job.attempts == 2 && !job.in_doubt);
    ck_assert_double_eq(view().tokens, 99);
}

START_TEST(the_end_of_a_response_overrules_its_head)
{
    struct job job;
    script = (struct script){.answers = {BUSY, OK, CUT, CUT}};
    serve("budget: {ratio: 0.25}, breaker: {consecutive_failures: 2, open: 20s}");
    perform(&job, 1, GET);
    ck_assert_double_eq(view().tokens, 99.25);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
        perform(&job, 1, GET);
        ck_assert(job.status == 200 && job.failure == FAILURE_RESET);
    }
    ck_assert_double_eq(view().tokens, 99.25);
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_call_needs_no_client_to_retry_and_replay_its_body);
    tcase_add_loop_test(tests, calls_share_a_dial_up_to_the_protocols_limit, 2, 5);
    tcase_add_test(tests, one_streams_failure_leaves_its_neighbour_alone);
    tcase_add_test(tests, a_shared_dial_that_fails_counts_once);
    tcase_add_test(tests, a_post_on_a_refused_stream_is_sent_again_for_free);
    tcase_add_test(tests, a_post_that_is_refused_again_costs_a_retry);
    tcase_add_test(tests, the_end_of_a_response_overrules_its_head);
}
