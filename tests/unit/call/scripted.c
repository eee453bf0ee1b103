/* The scripted protocol. It takes the dial's socket, and never uses it. */
#include "scripted.h"

#include "../suite.h"
#include "h1/client.h"
#include "h1/parse.h"

#include <stdio.h>
#include <stdlib.h>

struct script script;

struct scripted_codec {
    struct codec codec;
    int open;
};

struct scripted_stream {
    struct stream stream;
    struct scripted_codec *codec;
    struct scripted_answer answer;
    struct str unread;
    char *upload;
};

static struct scripted_stream *own(struct stream *stream)
{
    return CONTAINER_OF(stream, struct scripted_stream, stream);
}

static enum stream_status break_off(struct stream *stream)
{
    stream->failure = own(stream)->answer.failure;
    stream->refused = own(stream)->answer.refused_stream;
    stream->cause = "the script says so";
    return STREAM_FAILED;
}

static enum stream_status read_head(struct stream *stream, struct head **head)
{
    if (own(stream)->answer.status == 0) {
        return break_off(stream);
    }
    char text[64];
    uint32_t scanned = 0;
    snprintf(text, sizeof text, "HTTP/1.1 %d Scripted\r\n\r\n", own(stream)->answer.status);
    *head = h1_parse_response(str_from(text), sizeof text, &scanned, H1_ASKED_PLAIN).head;
    ck_assert_ptr_nonnull(*head);
    stream->received = true;
    return STREAM_OK;
}

static enum stream_status peek(struct stream *stream, struct str *data)
{
    *data = own(stream)->unread;
    if (data->len > 0) {
        return STREAM_OK;
    }
    return own(stream)->answer.failure == FAILURE_NONE ? STREAM_END : break_off(stream);
}

static void consume(struct stream *stream, size_t count)
{
    own(stream)->unread = str_skip(own(stream)->unread, count);
}

static enum stream_status write_head(struct stream *stream, const struct outgoing *head)
{
    (void)head;
    stream->sent = true;
    return STREAM_OK;
}

static enum stream_status write_body(struct stream *stream, struct str data, size_t *taken)
{
    size_t used = strlen(own(stream)->upload);
    snprintf(own(stream)->upload + used, sizeof *script.uploads - used, "%.*s", STR_ARGS(data));
    *taken = data.len;
    return STREAM_OK;
}

static enum stream_status flush(struct stream *stream)
{
    (void)stream;
    return STREAM_OK;
}

static enum stream_status write_end(struct stream *stream, const struct head *trailers)
{
    (void)trailers;
    return flush(stream);
}

static bool cannot_splice(const struct stream *stream)
{
    (void)stream;
    return false;
}

static void close_stream(struct stream *stream)
{
    own(stream)->codec->open--;
    free(own(stream));
}

static const struct stream_ops ops = {
    .read_head = read_head,
    .peek = peek,
    .consume = consume,
    .write_head = write_head,
    .write = write_body,
    .write_end = write_end,
    .flush = flush,
    .can_splice_in = cannot_splice,
    .can_splice_out = cannot_splice,
    .close = close_stream,
};

static struct scripted_codec *own_codec(struct codec *codec)
{
    return CONTAINER_OF(codec, struct scripted_codec, codec);
}

static struct codec *start(struct socket *socket, struct task *owner, size_t max_head)
{
    (void)owner;
    (void)max_head;
    socket_close(socket);
    struct scripted_codec *codec = malloc(sizeof *codec);
    ck_assert_ptr_nonnull(codec);
    *codec = (struct scripted_codec){.codec.protocol = &h1_protocol};
    script.connections++;
    return &codec->codec;
}

static enum codec_state poll_codec(struct codec *codec)
{
    return own_codec(codec)->open < h1_protocol.streams ? CODEC_READY : CODEC_BUSY;
}

static struct stream *open_stream(struct codec *codec, struct task *owner)
{
    (void)owner;
    ck_assert_int_lt(script.streams, COUNT_OF(script.answers));
    struct scripted_answer answer = script.answers[script.streams];
    struct scripted_stream *stream = malloc(sizeof *stream);
    ck_assert_ptr_nonnull(stream);
    *stream = (struct scripted_stream){
        .stream.ops = &ops,
        .codec = own_codec(codec),
        .answer = answer,
        .unread = str_from(answer.body ? answer.body : ""),
        .upload = script.uploads[script.streams++],
    };
    if (++stream->codec->open > script.most_open) {
        script.most_open = stream->codec->open;
    }
    return &stream->stream;
}

static void close_codec(struct codec *codec)
{
    ck_assert_int_eq(own_codec(codec)->open, 0);
    free(own_codec(codec));
}

/* It takes the name of the real one, which the linker then leaves in its library. */
const struct protocol h1_protocol = {
    .streams = 2,
    .start = start,
    .poll = poll_codec,
    .open = open_stream,
    .close = close_codec,
};
