/* The facts that the client reports. Its socket keeps each write apart, so they can be counted. */
#include "../suite.h"

#include "h2/client.h"
#include "io/buffer.h"

#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <unistd.h>

#define STATUS_200 "\x88"
#define NO_SETTINGS STR("")

static struct loop *loop;
static struct task owner;
static struct codec *codec;
static int server;

static void ignore(struct task *task)
{
    (void)task;
}

static void turn(void)
{
    task_wake(&owner);
    loop_turn();
}

static void say(int type, int flags, int id, struct str payload)
{
    char frame[64] = {0, 0, (char)payload.len, (char)type, (char)flags, 0, 0, 0, (char)id};
    size_t size = (size_t)(str_put(frame + 9, payload) - frame);
    ck_assert_int_eq(write(server, frame, size), size);
    turn();
}

static int count_writes(void)
{
    char packet[4096];
    int count = 0;
    while (read(server, packet, sizeof packet) > 0) {
        count++;
    }
    return count;
}

static void connect_client(void)
{
    int fds[2];
    struct socket socket;
    loop_enter(loop = loop_new());
    task_init(&owner, ignore);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, fds), 0);
    ck_assert(socket_init(&socket, fds[0], &owner));
    server = fds[1];
    codec = h2_protocol.start(&socket, &owner, 4096);
    turn();
}

static void close_client(void)
{
    h2_protocol.close(codec);
    close(server);
    task_fini(&owner);
    loop_free(loop);
    buffer_free_spares();
}

static struct stream *ask(void)
{
    struct outgoing request = {.method = STR("GET"),
                               .target = {STR("/")},
                               .authority = STR("a"),
                               .body_length = BODY_NONE};
    ck_assert_int_eq(h2_protocol.poll(codec), CODEC_READY);
    struct stream *stream = h2_protocol.open(codec, &owner);
    ck_assert_int_eq(stream->ops->write_head(stream, &request), STREAM_OK);
    ck_assert_int_eq(stream->ops->write_end(stream, NULL), STREAM_OK);
    ck_assert_int_eq(stream->ops->flush(stream), STREAM_OK);
    ck_assert(stream->sent);
    return stream;
}

static enum stream_status read_head(struct stream *stream)
{
    struct head *head = NULL;
    enum stream_status status = stream->ops->read_head(stream, &head);
    free(head);
    return status;
}

START_TEST(it_opens_streams_once_the_peer_has_named_its_limit_and_up_to_it)
{
    ck_assert_int_eq(h2_protocol.poll(codec), CODEC_STARTING);
    say(NGHTTP2_SETTINGS, 0, 0, STR("\0\3\0\0\0\1"));
    struct stream *stream = ask();
    ck_assert_int_eq(h2_protocol.poll(codec), CODEC_BUSY);
    stream->ops->close(stream);
    stream = ask();
    stream->ops->close(stream);
}
END_TEST

START_TEST(many_requests_share_one_write)
{
    struct stream *streams[50];
    say(NGHTTP2_SETTINGS, 0, 0, NO_SETTINGS);
    count_writes();
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i] = ask();
    }
    turn();
    ck_assert_int_eq(count_writes(), 1);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i]->ops->close(streams[i]);
    }
}
END_TEST

START_TEST(only_that_code_or_a_goaway_below_it_marks_a_stream_refused)
{
    struct stream *streams[4];
    say(NGHTTP2_SETTINGS, 0, 0, NO_SETTINGS);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i] = ask();
    }
    say(NGHTTP2_RST_STREAM, 0, 1, STR("\0\0\0\7"));
    say(NGHTTP2_RST_STREAM, 0, 3, STR("\0\0\0\2"));
    say(NGHTTP2_GOAWAY, 0, 0, STR("\0\0\0\5\0\0\0\0"));
    ck_assert_int_eq(h2_protocol.poll(codec), CODEC_BROKEN);
    ck_assert_int_eq(read_head(streams[2]), STREAM_AGAIN);
    shutdown(server, SHUT_WR);
    turn();
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        ck_assert_int_eq(read_head(streams[i]), STREAM_FAILED);
        ck_assert_int_eq(streams[i]->failure, FAILURE_RESET);
        ck_assert_int_eq(streams[i]->refused, i == 0 || i == 3);
        streams[i]->ops->close(streams[i]);
    }
}
END_TEST

START_TEST(a_reset_comes_after_the_bytes_and_cuts_only_what_has_not_ended)
{
    say(NGHTTP2_SETTINGS, 0, 0, NO_SETTINGS);
    struct stream *stream = ask();
    say(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, STR(STATUS_200));
    say(NGHTTP2_DATA, _i ? NGHTTP2_FLAG_END_STREAM : 0, 1, STR("body"));
    say(NGHTTP2_RST_STREAM, 0, 1, STR("\0\0\0\0"));
    struct str data;
    ck_assert_int_eq(read_head(stream), STREAM_OK);
    ck_assert_int_eq(stream->ops->peek(stream, &data), STREAM_OK);
    ck_assert(str_equal(data, STR("body")));
    stream->ops->consume(stream, data.len);
    ck_assert_int_eq(stream->ops->peek(stream, &data), _i ? STREAM_END : STREAM_FAILED);
    stream->ops->close(stream);
}
END_TEST

START_TEST(interim_responses_cannot_pile_up_or_crowd_out_the_final_one)
{
    say(NGHTTP2_SETTINGS, 0, 0, NO_SETTINGS);
    struct stream *stream = ask();
    for (int i = 0; i < 50; i++) {
        say(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, STR("\010\003103"));
    }
    say(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM, 1, STR(STATUS_200));
    int count = 0, status = 0;
    for (struct head *head; stream->ops->read_head(stream, &head) == STREAM_OK; count++) {
        status = head->status;
        free(head);
    }
    ck_assert(count < 10 && status == 200);
    stream->ops->close(stream);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, connect_client, close_client);
    tcase_add_test(tests, it_opens_streams_once_the_peer_has_named_its_limit_and_up_to_it);
    tcase_add_test(tests, many_requests_share_one_write);
    tcase_add_test(tests, only_that_code_or_a_goaway_below_it_marks_a_stream_refused);
    tcase_add_loop_test(tests, a_reset_comes_after_the_bytes_and_cuts_only_what_has_not_ended, 0,
                        2);
    tcase_add_test(tests, interim_responses_cannot_pile_up_or_crowd_out_the_final_one);
}
