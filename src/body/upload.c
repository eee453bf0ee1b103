/* Reads the client only as fast as the body can be kept or sent. */
#include "body/upload.h"

#include <sys/param.h>

/* What one turn may gather. A small piece counts for more, since it costs a call all the same. */
enum {
    TURN_BYTES = 128 * 1024,
    MIN_PIECE_BYTES = 256,
    /* More than Linux lets the sending and the receiving buffer of a connection grow to. */
    SOCKET_BUFFERS = 12 * 1024 * 1024,
};

void upload_init(struct upload *upload, struct stream *client, const struct head *request,
                 int64_t max_body, const struct process_settings *limits, struct task *owner)
{
    bool ended = request->body_length == BODY_NONE || request->body_length == 0;
    int64_t max_replay = request->body_length > max_body ? 0 : max_body;
    *upload = (struct upload){
        .client = client,
        .limits = limits,
        .kept.owner = owner,
        .declared = request->body_length,
        .max_replay = max_replay,
        .room = max_replay,
        .expecting = !ended && request->version > 10 &&
                     head_lists(request, FIELD_EXPECT, STR("100-continue")),
        .ended = ended,
    };
}

void upload_fini(struct upload *upload)
{
    replay_fini(&upload->kept);
}

void upload_move(struct upload *upload, struct upload *from, struct task *owner)
{
    *upload = *from;
    upload->kept = replay_move(&from->kept, owner);
}

void upload_stop_keeping(struct upload *upload)
{
    upload->room = 0;
}

static enum stream_status note(struct upload *upload, enum stream_status status)
{
    upload->expecting &= status == STREAM_AGAIN;
    upload->awaits_disk &= status != STREAM_AGAIN;
    upload->ended |= status == STREAM_END;
    upload->failed |= status == STREAM_FAILED;
    return status;
}

static enum stream_status peek_client(struct upload *upload, struct str *data)
{
    if (upload->ended) {
        return STREAM_END;
    }
    return note(upload, upload->client->ops->peek(upload->client, data));
}

static enum stream_status await_disk(struct upload *upload)
{
    upload->awaits_disk = true;
    return STREAM_AGAIN;
}

/* What the disk is not ready for stays with the client, which slows the client down. */
static enum stream_status peek_to_keep(struct upload *upload, struct str *data)
{
    enum stream_status status = peek_client(upload, data);
    if (status == STREAM_OK && upload->room > 0 && replay_must_wait(&upload->kept)) {
        return await_disk(upload);
    }
    return status;
}

static enum stream_status peek_kept(struct upload *upload, int64_t offset, struct str *data)
{
    ssize_t count = replay_read(&upload->kept, offset, &data->ptr);
    if (count <= 0) {
        return count == IO_AGAIN ? await_disk(upload) : STREAM_FAILED;
    }
    data->len = (size_t)count;
    return STREAM_OK;
}

static bool keep(struct upload *upload, struct str data)
{
    bool kept = (int64_t)data.len <= upload->room &&
                replay_append(&upload->kept, data, upload->declared, upload->limits);
    upload->room = kept ? upload->room - (int64_t)data.len : 0;
    return kept;
}

size_t upload_gather(struct upload *upload, struct task *owner)
{
    struct str data;
    size_t spent = 0;
    while (peek_to_keep(upload, &data) == STREAM_OK) {
        if (!keep(upload, data)) {
            return data.len;
        }
        upload->client->ops->consume(upload->client, data.len);
        spent += MAX(data.len, MIN_PIECE_BYTES);
        if (spent >= TURN_BYTES) {
            task_yield(owner);
            break;
        }
    }
    return 0;
}

void upload_read_ahead(struct upload *upload, struct task *owner)
{
    if (!upload->read_ahead && upload->declared - upload->kept.length <= SOCKET_BUFFERS) {
        upload->read_ahead = true;
        upload->room = SOCKET_BUFFERS;
        upload_gather(upload, owner);
    }
}

static struct cursor *cursor_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct cursor, stream);
}

static bool is_replaying(const struct cursor *cursor)
{
    return cursor->offset < cursor->upload->kept.length;
}

static enum stream_status cursor_peek(struct stream *stream, struct str *data)
{
    struct cursor *cursor = cursor_of(stream);
    struct upload *upload = cursor->upload;
    if (is_replaying(cursor)) {
        return peek_kept(upload, cursor->offset, data);
    }
    enum stream_status status = peek_to_keep(upload, data);
    stream->trailers = upload->client->trailers;
    return status;
}

static void cursor_consume(struct stream *stream, size_t count)
{
    struct cursor *cursor = cursor_of(stream);
    struct upload *upload = cursor->upload;
    if (!is_replaying(cursor)) {
        struct str data = STR("");
        peek_client(upload, &data);
        upload->lost |= !keep(upload, (struct str){data.ptr, count});
        upload->client->ops->consume(upload->client, count);
    }
    cursor->offset += (int64_t)count;
    if (cursor->offset > upload->max_replay) {
        upload->lost = true;
        upload_stop_keeping(upload);
    }
}

static bool cursor_can_splice(const struct stream *stream)
{
    const struct cursor *cursor = cursor_of(stream);
    const struct upload *upload = cursor->upload;
    return upload->lost && !is_replaying(cursor) &&
           upload->client->ops->can_splice_in(upload->client);
}

static enum stream_status cursor_splice(struct stream *stream, struct pipe *pipe)
{
    struct upload *upload = cursor_of(stream)->upload;
    return note(upload, upload->client->ops->splice_in(upload->client, pipe));
}

void cursor_init(struct cursor *cursor, struct upload *upload)
{
    static const struct stream_ops ops = {
        .peek = cursor_peek,
        .consume = cursor_consume,
        .can_splice_in = cursor_can_splice,
        .splice_in = cursor_splice,
    };
    *cursor = (struct cursor){.stream.ops = &ops, .upload = upload};
}
