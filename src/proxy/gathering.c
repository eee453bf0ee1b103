/* Takes in a whole body within its limits, and records the requests that need no call. */
#include "proxy/gathering.h"

#include "io/deadline.h"
#include "proxy/record.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SCAN_BYTES_A_TURN = 256 * 1024
};

static const struct problem too_large = {413, STOP_NONE, "http_request_error",
                                         "the request's body is too large to keep",
                                         "See retry.max_body."};

void gathering_init(struct gathering *gathering, struct proxy *proxy,
                    const struct downstream *downstream, const struct request *request,
                    struct destination destination, void (*run)(struct task *task))
{
    *gathering = (struct gathering){
        .proxy = proxy,
        .downstream = *downstream,
        .request = *request,
        .destination = destination,
        .ending = {.upstream = destination.upstream->name, .outcome = REQUEST_CANCELLED},
        .arrived_us = loop_now_us(),
        .moved_us = loop_now_us(),
    };
    gathering->request.context = &proxy->calls;
    list_append(&proxy->gatherings, &gathering->link);
    task_init(&gathering->task, run);
    upload_init(&gathering->upload, downstream->stream, request->head,
                gathering_policy(gathering)->retry.max_body, &proxy->calls.process,
                &gathering->task);
    downstream->stream->ops->attach(downstream->stream, &gathering->task);
    task_wake(&gathering->task);
}

void gathering_fini(struct gathering *gathering)
{
    struct stream *client = gathering->downstream.stream;
    if (gathering->request.head) {
        record_answer(&gathering->request, &gathering->downstream, &gathering->ending,
                      gathering->arrived_us);
        destination_fini(&gathering->destination);
    }
    upload_fini(&gathering->upload);
    client->ops->close(client);
    free((struct head *)gathering->request.head);
    task_fini(&gathering->task);
    list_remove(&gathering->link);
}

void gathering_cancel_all(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->gatherings) {
        struct gathering *gathering = CONTAINER_OF(node, struct gathering, link);
        gathering->free(gathering);
    }
}

/* ---- Answers ---- */

void gathering_begin_reply(struct gathering *gathering, struct reply *reply)
{
    reply_init(reply, gathering->downstream.stream, &gathering->request);
    reply->form = gathering_policy(gathering)->errors;
    reply->last = !gathering->upload.ended;
    edits_replace_count(&reply->edits, FIELD_RETRYD_ATTEMPTS, 0);
}

void gathering_send_problem(struct gathering *gathering, struct reply *reply,
                            const struct problem *problem)
{
    heads_add_stop(&reply->edits, problem->stop);
    reply_problem(reply, problem);
    LOG_REQUEST(&gathering->request, problem->status >= 500 ? LEVEL_WARN : LEVEL_INFO, "refused",
                LOG_TEXT("upstream", gathering->ending.upstream),
                LOG_NUMBER("status", problem->status), LOG_TEXT("cause", problem->cause));
    gathering->ending.status = problem->status;
    gathering->ending.outcome = REQUEST_REJECTED;
    gathering->ending.stop = problem->stop;
    gathering->ending.cause = problem->cause;
}

enum gathered gathering_refuse(struct gathering *gathering, struct problem problem)
{
    struct reply reply;
    gathering_begin_reply(gathering, &reply);
    gathering_send_problem(gathering, &reply, &problem);
    return GATHERED_REFUSED;
}

/* ---- The body ---- */

/* No upstream will be asked first, so the go-ahead is retryd's to give. */
static void invite_body(struct gathering *gathering)
{
    struct stream *client = gathering->downstream.stream;
    if (gathering->upload.expecting) {
        struct outgoing head = {.status = 100, .reason = STR("Continue"), .body_length = BODY_NONE};
        client->ops->write_head(client, &head);
        gathering->upload.expecting = false;
    }
    client->ops->flush(client);
}

static enum gathered refuse_for_room(struct gathering *gathering)
{
    return gathering_refuse(
        gathering, problem_overloaded("there is no room to keep the request's body",
                                      "See process.replay_memory and process.replay_disk."));
}

enum gathered gathering_receive(struct gathering *gathering)
{
    const struct policy *policy = gathering_policy(gathering);
    struct upload *upload = &gathering->upload;
    int64_t before = upload->kept.length;
    if (upload->declared > policy->retry.max_body) {
        return gathering_refuse(gathering, too_large);
    }
    int64_t unkept = (int64_t)upload_gather(upload, &gathering->task);
    if (upload->ended) {
        return GATHERED_ALL;
    }
    if (unkept > 0) {
        return upload->kept.length + unkept > policy->retry.max_body
                   ? gathering_refuse(gathering, too_large)
                   : refuse_for_room(gathering);
    }
    if (upload->kept.length > before || upload->awaits_disk) {
        gathering->moved_us = loop_now_us();
    }
    if (upload->failed ||
        task_is_due(&gathering->task, gathering->moved_us + policy->timeouts.idle_us)) {
        return gathering_refuse(gathering, problem_of_body(upload->client, upload->failed));
    }
    invite_body(gathering);
    return GATHERED_SOME;
}

enum gathered gathering_scan(struct gathering *gathering, struct digest *digest, char *copy)
{
    struct replay *kept = &gathering->upload.kept;
    for (int64_t room = SCAN_BYTES_A_TURN; gathering->scanned < kept->length;) {
        if (room == 0) {
            task_yield(&gathering->task);
            return GATHERED_SOME;
        }
        struct str piece;
        ssize_t count = replay_read(kept, gathering->scanned, &piece.ptr);
        if (count <= 0) {
            return count == IO_AGAIN ? GATHERED_SOME : refuse_for_room(gathering);
        }
        piece.len = (size_t)MIN(count, room);
        if (digest) {
            digest_add(digest, piece);
        }
        if (copy) {
            str_put(copy + gathering->scanned, piece);
        }
        gathering->scanned += (int64_t)piece.len;
        room -= (int64_t)piece.len;
    }
    return GATHERED_ALL;
}
