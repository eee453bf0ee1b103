/* The two streams of a recording: the one that an exchange writes, and the one that is relayed. */
#include "proxy/recording.h"

#include "h1/encode.h"
#include "h1/parse.h"

#include <stdlib.h>

/* Each of these two takes what it has read off the front of `text`. */
static bool parse_head(struct recording *recording, struct str *text)
{
    uint32_t scanned = 0;
    enum h1_asked asked = recording->head_only ? H1_ASKED_HEAD : H1_ASKED_PLAIN;
    struct h1_parsed parsed = h1_parse_response(*text, text->len, &scanned, asked);
    struct head *head = recording->head = parsed.head;
    if (!head) {
        return false;
    }
    /* The encoder frames every body, so a head with no framing is HTTP/2's with none. */
    if (head->body_length == BODY_UNKNOWN && !head->chunked) {
        head->body_length = BODY_NONE;
    }
    *text = str_skip(*text, parsed.consumed);
    return true;
}

static bool parse_trailers(struct recording *recording, struct str *text)
{
    uint32_t scanned = 0;
    struct h1_parsed parsed = h1_parse_trailers(*text, text->len, &scanned, false);
    recording->output.trailers = parsed.head;
    *text = str_skip(*text, parsed.head ? parsed.consumed : 0);
    return parsed.head != NULL;
}

static void wake_writer(struct recording *recording)
{
    recording->writer_waits = false;
    if (recording->writer) {
        task_wake(recording->writer);
    }
}

/* What has been played is dropped once it is known that the response will not be kept. */
static void drop_played(struct recording *recording)
{
    if (recording->deserted) {
        recording->played = recording->length;
    }
    if (recording->oversized) {
        size_t unplayed = (size_t)(recording->length - recording->played);
        buffer_consume(&recording->body, buffer_bytes(recording->body).len - unplayed);
    }
}

/* ---- The input ---- */

static struct recording *of_input(struct stream *stream)
{
    return CONTAINER_OF(stream, struct recording, input);
}

static enum stream_status after_writing(struct recording *recording, bool written)
{
    task_wake(recording->owner);
    if (!written) {
        recording->input.failure = FAILURE_SHORTAGE;
        recording->input.cause = "out of memory";
    }
    return written ? STREAM_OK : STREAM_FAILED;
}

static void input_attach(struct stream *stream, struct task *writer)
{
    of_input(stream)->writer = writer;
}

static enum stream_status input_watch(struct stream *stream, bool thorough)
{
    (void)thorough;
    return of_input(stream)->client_left ? STREAM_FAILED : STREAM_AGAIN;
}

/* Interim responses are hints, which are neither kept nor left to pile up. */
static void pass_interim(struct stream *client, const struct outgoing *head)
{
    if (client->ops->flush(client) == STREAM_OK &&
        client->ops->write_head(client, head) == STREAM_OK) {
        client->ops->flush(client);
    }
}

static enum stream_status input_write_head(struct stream *stream, const struct outgoing *head)
{
    struct recording *recording = of_input(stream);
    if (head->status < 200) {
        pass_interim(recording->client, head);
        return STREAM_OK;
    }
    if (!buffer_reserve(&recording->head_text, h1_head_bound(head))) {
        return after_writing(recording, false);
    }
    recording->head_text->end += h1_encode_response(buffer_tail(recording->head_text), head, 11);
    recording->last = head->last;
    recording->oversized = head->body_length > RECORDING_MAX_BODY;
    struct str text = buffer_bytes(recording->head_text);
    return after_writing(recording, parse_head(recording, &text));
}

static enum stream_status input_write(struct stream *stream, struct str data, size_t *taken)
{
    struct recording *recording = of_input(stream);
    if (recording->refusing) {
        return STREAM_FAILED;
    }
    if (recording->oversized && buffer_bytes(recording->body).len >= BUFFER_SIZE) {
        recording->writer_waits = true;
        return STREAM_AGAIN;
    }
    if (!buffer_append(&recording->body, data)) {
        return after_writing(recording, false);
    }
    *taken = data.len;
    recording->length += (int64_t)data.len;
    recording->oversized |= recording->length > RECORDING_MAX_BODY;
    drop_played(recording);
    return after_writing(recording, true);
}

static bool keep_trailers(struct recording *recording, const struct head *trailers)
{
    struct buffer **text = &recording->trailer_text;
    if (!buffer_reserve(text, h1_last_chunk_bound(trailers))) {
        return false;
    }
    (*text)->end += h1_encode_last_chunk(buffer_tail(*text), trailers);
    buffer_consume(text, STR("0\r\n").len);
    struct str section = buffer_bytes(*text);
    return parse_trailers(recording, &section);
}

static enum stream_status input_write_end(struct stream *stream, const struct head *trailers)
{
    struct recording *recording = of_input(stream);
    recording->ended = !trailers || keep_trailers(recording, trailers);
    return after_writing(recording, recording->ended);
}

static enum stream_status input_flush(struct stream *stream)
{
    (void)stream;
    return STREAM_OK;
}

static void input_close(struct stream *stream)
{
    struct recording *recording = of_input(stream);
    recording->writer = NULL;
    recording->on_close(recording);
}

/* ---- The output ---- */

static struct recording *of_output(struct stream *stream)
{
    return CONTAINER_OF(stream, struct recording, output);
}

/* A response that has come whole waits whole, so that it can still leave in one piece. */
static bool is_held(const struct recording *recording)
{
    return !recording->released && recording->ended;
}

bool recording_may_begin(const struct recording *recording)
{
    const struct head *head = recording->head;
    return head && !is_held(recording) &&
           (recording->released || head->body_length > 0 || head->body_length == BODY_UNKNOWN);
}

static enum stream_status output_peek(struct stream *stream, struct str *data)
{
    struct recording *recording = of_output(stream);
    struct str kept = buffer_bytes(recording->body);
    *data = str_skip(kept, kept.len - (size_t)(recording->length - recording->played));
    if (!recording->released && recording->length == recording->head->body_length &&
        data->len > 0) {
        data->len--;
    }
    if (data->len > 0 && !is_held(recording)) {
        return STREAM_OK;
    }
    if (!recording->released || recording->writer) {
        return STREAM_AGAIN;
    }
    return recording->ended ? STREAM_END : STREAM_FAILED;
}

static void output_consume(struct stream *stream, size_t count)
{
    struct recording *recording = of_output(stream);
    recording->played += (int64_t)count;
    drop_played(recording);
    if (recording->writer_waits) {
        wake_writer(recording);
    }
}

/* ---- Its life ---- */

void recording_init(struct recording *recording, struct stream *client, const struct head *request,
                    struct task *owner)
{
    static const struct stream_ops input_ops = {
        .attach = input_attach,
        .watch = input_watch,
        .write_head = input_write_head,
        .write = input_write,
        .write_end = input_write_end,
        .flush = input_flush,
        .can_splice_out = stream_cannot_splice,
        .close = input_close,
    };
    static const struct stream_ops output_ops = {
        .peek = output_peek,
        .consume = output_consume,
        .can_splice_in = stream_cannot_splice,
    };
    *recording = (struct recording){
        .input.ops = &input_ops,
        .output.ops = &output_ops,
        .head_only = str_equal(request->method, STR("HEAD")),
        .owner = owner,
        .client = client,
    };
}

void recording_fini(struct recording *recording)
{
    free(recording->head);
    free(recording->output.trailers);
    buffer_release(&recording->head_text);
    buffer_release(&recording->body);
    buffer_release(&recording->trailer_text);
}

void recording_save(const struct recording *recording, struct str parts[RECORDING_PARTS])
{
    parts[0] = buffer_bytes(recording->head_text);
    parts[1] = recording->trailer_text ? buffer_bytes(recording->trailer_text) : STR("\r\n");
    parts[2] = buffer_bytes(recording->body);
}

bool recording_load(struct recording *recording, struct str response)
{
    if (!parse_head(recording, &response) || !parse_trailers(recording, &response)) {
        return false;
    }
    recording->length = (int64_t)response.len;
    recording->ended = recording->released = true;
    return buffer_append(&recording->body, response);
}

void recording_on_client_left(struct recording *recording)
{
    if (!recording->client_left) {
        recording->client_left = true;
        wake_writer(recording);
    }
}

void recording_desert(struct recording *recording)
{
    recording->deserted = recording->client_left = true;
    drop_played(recording);
    wake_writer(recording);
}
