/*
 * The stages of a request with an enforced key: one function for each.
 *
 * Only the request that holds a key's lock may claim the key, and it keeps the lock until the
 * outcome is on disk. So a key that its holder finds in doubt is truly in doubt, and one that
 * another finds so is still running. The first request runs as an ordinary exchange, which writes
 * to a recording in place of the client.
 */
#include "proxy/enforcement.h"

#include "call/identity.h"
#include "io/deadline.h"
#include "observe/metrics.h"
#include "proxy/exchange.h"
#include "proxy/gathering.h"
#include "proxy/idempotency.h"
#include "proxy/lock.h"
#include "proxy/recording.h"
#include "store/keys.h"

#include <stdlib.h>

/* A FIN may be only a half-close, so a request that has not been sent gets this long to start. */
#define AFTER_FIN_US SECOND_US

enum stage {
    STAGE_RECEIVING,
    STAGE_HASHING,
    STAGE_ASKING,  /* the store */
    STAGE_WAITING, /* for the key's lock */
    STAGE_RUNNING,
    STAGE_REPLAYING,
    STAGE_DONE,
};

struct enforcement {
    struct gathering gathering;
    enum stage stage;
    struct digest fingerprint;
    struct key key;
    struct ticket ticket;
    struct key_job *job;
    bool claiming;           /* it held the lock when it asked */
    bool settled;            /* the outcome is known, and `job` stores it */
    const struct call *call; /* the exchange's, until that ends */
    struct recording recording;
    struct relay playing; /* has no source until the client has the head */
    struct timeout_settings timeouts;
    int64_t left_us; /* when the client's FIN or reset came; 0 until then */
};

bool enforcement_applies(const struct policy *policy, const struct request *request)
{
    return policy->retry.idempotency_key == KEY_ENFORCE && !request->connect &&
           !request->head->upgrade &&
           (idempotency_key_of(request->head).len > 0 || idempotency_keys_differ(request->head));
}

static struct task *task_of(struct enforcement *enforcement)
{
    return &enforcement->gathering.task;
}

static struct store *store_of(const struct enforcement *enforcement)
{
    return enforcement->gathering.proxy->store;
}

static void release_job(struct enforcement *enforcement)
{
    if (enforcement->job) {
        store_release(&enforcement->job->job);
        enforcement->job = NULL;
    }
}

/* STREAM_END once a FIN has stood for a while with nothing to show that it is a half-close. */
static enum stream_status watch_client(struct enforcement *enforcement)
{
    struct stream *client = enforcement->gathering.downstream.stream;
    enum stream_status status = client->ops->watch(client, false);
    if (status != STREAM_AGAIN && enforcement->left_us == 0) {
        enforcement->left_us = loop_now_us();
    }
    bool recent = status == STREAM_END &&
                  !task_is_due(task_of(enforcement), enforcement->left_us + AFTER_FIN_US);
    return recent ? STREAM_AGAIN : status;
}

/* ---- Answers of retryd's own ---- */

static enum stage refuse(struct enforcement *enforcement, enum metric count, struct problem problem)
{
    metric_add(count, 1);
    gathering_refuse(&enforcement->gathering, problem);
    return STAGE_DONE;
}

static enum stage refuse_for_memory(struct enforcement *enforcement)
{
    return refuse(enforcement, METRIC_KEYS_UNRECORDED, problem_of_refusal(REFUSAL_SHORTAGE, NULL));
}

static enum stage refuse_for_now(struct enforcement *enforcement)
{
    return refuse(enforcement, METRIC_KEYS_CONFLICT,
                  (struct problem){409, STOP_NONE, "http_request_denied",
                                   "the first request with this Idempotency-Key is still running",
                                   "Ask again later."});
}

/* No later repeat would fare any better, so the client's SDK is told not to make one. */
static enum stage refuse_for_good(struct enforcement *enforcement, enum key_state state)
{
    static const struct problem in_doubt = {
        502, STOP_NONE, "http_request_denied",
        "the first request with this Idempotency-Key may have run, and is not sent again",
        "Ask the upstream what became of it."};
    static const struct problem too_large = {409, STOP_NONE, "http_request_denied",
                                             "the first request with this Idempotency-Key has run, "
                                             "and its response was too large to keep",
                                             NULL};
    struct gathering *gathering = &enforcement->gathering;
    struct reply reply;
    gathering_begin_reply(gathering, &reply);
    heads_forbid_retry(&reply.edits, head_is_grpc(gathering->request.head));
    if (state == KEY_IN_DOUBT) {
        edits_append(&reply.edits, FIELD_RETRYD_IN_DOUBT, STR("true"));
    }
    metric_add(state == KEY_IN_DOUBT ? METRIC_KEYS_IN_DOUBT : METRIC_KEYS_CONFLICT, 1);
    gathering_send_problem(gathering, &reply, state == KEY_IN_DOUBT ? &in_doubt : &too_large);
    return STAGE_DONE;
}

/* ---- Playing a response to the client ---- */

static bool begin_playing(struct enforcement *enforcement, const struct edits *edits)
{
    struct gathering *gathering = &enforcement->gathering;
    struct recording *recording = &enforcement->recording;
    struct stream *client = gathering->downstream.stream;
    struct outgoing head = {
        .source = recording->head,
        .status = recording->head->status,
        .reason = recording->head->reason,
        .body_length = recording->head->body_length,
        .last = recording->last,
    };
    edits_apply(edits, &head);
    relay_init(&enforcement->playing, &recording->output, client, &gathering->proxy->calls.pipes);
    return client->ops->write_head(client, &head) == STREAM_OK;
}

/* Whether there is more to play. A client that reads nothing for timeouts.idle gets no more. */
static bool play(struct enforcement *enforcement)
{
    struct relay *playing = &enforcement->playing;
    enum relay_status status = relay_pump(playing, task_of(enforcement));
    return status == RELAY_STARVED ||
           (status == RELAY_BLOCKED &&
            !task_is_due(task_of(enforcement), playing->moved_us + enforcement->timeouts.idle_us));
}

static enum stage begin_replaying(struct enforcement *enforcement)
{
    struct gathering *gathering = &enforcement->gathering;
    struct str response = {enforcement->job->response, enforcement->job->response_size};
    if (!recording_load(&enforcement->recording, response)) {
        return refuse(enforcement, METRIC_KEYS_UNRECORDED,
                      problem_unstored("the stored response could not be read"));
    }
    if (enforcement->recording.head->codings.len > 0 && gathering->request.head->version != 11) {
        return refuse(enforcement, METRIC_KEYS_CONFLICT,
                      problem_bad_request("the stored response can go only over HTTP/1.1"));
    }
    release_job(enforcement);
    lock_leave(&enforcement->ticket);
    upload_fini(&gathering->upload);
    metric_add(METRIC_KEYS_REPLAYED, 1);
    gathering->ending.status = enforcement->recording.head->status;
    gathering->ending.outcome = gathering->ending.status < 500 ? REQUEST_SUCCESS : REQUEST_FAILURE;
    gathering->ending.bytes = enforcement->recording.length;
    gathering->ending.replayed = true;
    struct edits edits;
    edits_init(&edits, FIELD_BIT(FIELD_RETRYD_STOP));
    edits_replace(&edits, FIELD_IDEMPOTENT_REPLAYED, STR("true"));
    edits_replace_count(&edits, FIELD_RETRYD_ATTEMPTS, 0);
    request_id_add(&edits, gathering->request.id);
    return begin_playing(enforcement, &edits) ? STAGE_REPLAYING : STAGE_DONE;
}

static enum stage run_replaying(struct enforcement *enforcement)
{
    return play(enforcement) ? STAGE_REPLAYING : STAGE_DONE;
}

/* ---- The first request ---- */

/* What the call has made of the key. A gateway's error leaves it open whether the work was done. */
static enum key_state judge(const struct call *call, const struct recording *recording)
{
    const struct retry *retry = &call->state.retry;
    if (!call->response) {
        return retry->in_doubt || !call_is_waiting(call) ? KEY_IN_DOUBT : KEY_FREE;
    }
    int status = call->response->status;
    if (status == 502 || status == 504) {
        return KEY_IN_DOUBT;
    }
    if (status == 429 || status == 503 || retry_was_turned_away(retry)) {
        return retry->in_doubt ? KEY_IN_DOUBT : KEY_FREE;
    }
    if (recording->oversized) {
        return KEY_TOO_LARGE;
    }
    /* A gRPC response that has broken off is still ended, with a status of retryd's. */
    bool whole = recording->ended && retry->last.failure == FAILURE_NONE && !retry->last.moot;
    return whole ? KEY_ANSWERED : KEY_IN_DOUBT;
}

static void settle(struct enforcement *enforcement, enum key_state state)
{
    struct str parts[RECORDING_PARTS];
    recording_save(&enforcement->recording, parts);
    enforcement->settled = true;
    enforcement->job = key_settle(store_of(enforcement), &enforcement->key, state, parts,
                                  RECORDING_PARTS, task_of(enforcement));
}

static void on_exchange_ended(struct recording *recording)
{
    struct enforcement *enforcement = CONTAINER_OF(recording, struct enforcement, recording);
    if (!enforcement->settled) {
        settle(enforcement, judge(enforcement->call, recording));
    }
    enforcement->call = NULL;
    task_wake(task_of(enforcement));
}

static enum stage begin_running(struct enforcement *enforcement)
{
    struct gathering *gathering = &enforcement->gathering;
    struct downstream recorded = gathering->downstream;
    recorded.stream = &enforcement->recording.input;
    enforcement->recording.on_close = on_exchange_ended;
    release_job(enforcement);
    gathering->request.enforced = true;
    enforcement->call = exchange_start_gathered(gathering->proxy, &recorded, &gathering->request,
                                                gathering->destination, &gathering->upload);
    if (!enforcement->call) {
        settle(enforcement, KEY_FREE);
        return refuse_for_memory(enforcement);
    }
    gathering->request.head = NULL;
    metric_add(METRIC_KEYS_RUN, 1);
    return STAGE_RUNNING;
}

/*
 * If the outcome cannot be stored the key stays in doubt, and its client is served all the same.
 * So it is when the store is late: jobs run in order, so a repeat's still comes after this one.
 */
static void await_settling(struct enforcement *enforcement)
{
    struct recording *recording = &enforcement->recording;
    if (!enforcement->settled && recording->oversized) {
        settle(enforcement, judge(enforcement->call, recording));
    }
    const struct store_job *job = enforcement->job ? &enforcement->job->job : NULL;
    if (enforcement->settled &&
        (!job || store_status(job) != STORE_PENDING || store_is_late(job))) {
        release_job(enforcement);
        lock_leave(&enforcement->ticket);
        recording->released = true;
    }
}

/* Whether the client is there, and has more to get. */
static bool serve_client(struct enforcement *enforcement)
{
    struct recording *recording = &enforcement->recording;
    enum stream_status client = watch_client(enforcement);
    if (client != STREAM_AGAIN) {
        recording_on_client_left(recording);
    }
    if (client == STREAM_FAILED) {
        return false;
    }
    if (!enforcement->playing.source && !recording_may_begin(recording)) {
        return true;
    }
    struct edits none;
    edits_init(&none, 0);
    return (enforcement->playing.source || begin_playing(enforcement, &none)) && play(enforcement);
}

static enum stage run_running(struct enforcement *enforcement)
{
    struct recording *recording = &enforcement->recording;
    await_settling(enforcement);
    if (!recording->deserted && !serve_client(enforcement)) {
        enforcement->left_us = loop_now_us();
        recording_desert(recording);
    }
    /* A response need never end, so one that nobody reads is not followed for ever. */
    recording->refusing = recording->deserted &&
                          loop_now_us() >= enforcement->left_us + enforcement->timeouts.total_us;
    bool over =
        !enforcement->call && recording->released && (recording->deserted || !recording->head);
    return over ? STAGE_DONE : STAGE_RUNNING;
}

/* ---- Finding out whether it is the first ---- */

static enum stage ask(struct enforcement *enforcement)
{
    enforcement->claiming = lock_is_held(&enforcement->ticket);
    enforcement->job = (enforcement->claiming ? key_claim : key_look)(
        store_of(enforcement), &enforcement->key, task_of(enforcement));
    return enforcement->job ? STAGE_ASKING : refuse_for_memory(enforcement);
}

/* It needs no connection to the upstream meanwhile, and must not keep others from theirs. */
static void count_as_waiting(struct enforcement *enforcement, bool waiting)
{
    metric_add(METRIC_KEYS_WAITING, waiting ? 1 : -1);
    fd_budget_park(enforcement->gathering.proxy->budget, waiting);
}

static enum stage run_waiting(struct enforcement *enforcement)
{
    struct gathering *gathering = &enforcement->gathering;
    struct request_facts facts =
        classify_request(&gathering_policy(gathering)->retry, gathering->request.head, 0, STR(""));
    int64_t patience_us = time_min(enforcement->timeouts.total_us, facts.timeout_us);
    if (lock_is_held(&enforcement->ticket)) {
        return ask(enforcement);
    }
    enum stream_status client = watch_client(enforcement);
    if (client == STREAM_END ||
        task_is_due(task_of(enforcement), gathering->arrived_us + patience_us)) {
        return refuse_for_now(enforcement);
    }
    return client == STREAM_FAILED ? STAGE_DONE : STAGE_WAITING;
}

static enum stage run_asking(struct enforcement *enforcement)
{
    struct key_job *job = enforcement->job;
    enum store_status status = store_poll(&job->job);
    if (status == STORE_PENDING) {
        return STAGE_ASKING;
    }
    if (status == STORE_FAILED ||
        (enforcement->claiming && job->state == KEY_FREE && !job->claimed)) {
        return refuse(enforcement, METRIC_KEYS_UNRECORDED,
                      problem_unstored(store_trouble(store_of(enforcement))));
    }
    if (job->claimed) {
        return begin_running(enforcement);
    }
    if (job->mismatched) {
        return refuse(enforcement, METRIC_KEYS_MISMATCHED, problem_key_reused());
    }
    if (job->state == KEY_ANSWERED) {
        return begin_replaying(enforcement);
    }
    if (job->state == KEY_TOO_LARGE || enforcement->claiming) {
        return refuse_for_good(enforcement, job->state);
    }
    release_job(enforcement);
    return STAGE_WAITING;
}

static enum stage run_hashing(struct enforcement *enforcement)
{
    struct key *key = &enforcement->key;
    enum gathered gathered =
        gathering_scan(&enforcement->gathering, &enforcement->fingerprint, NULL);
    if (gathered != GATHERED_ALL) {
        return gathered == GATHERED_SOME ? STAGE_HASHING : STAGE_DONE;
    }
    if (!digest_end(&enforcement->fingerprint, key->fingerprint)) {
        return refuse_for_memory(enforcement);
    }
    struct str name = {(const char *)key->id, sizeof key->id};
    switch (lock_take(&enforcement->ticket, name, task_of(enforcement))) {
    case LOCK_CROWDED:
        return refuse_for_now(enforcement);
    case LOCK_NO_MEMORY:
        return refuse_for_memory(enforcement);
    default:
        return ask(enforcement);
    }
}

/* Callers with no credential share their keys, so a Cookie keeps them from each other's answers. */
static bool begin_hashing(struct enforcement *enforcement)
{
    const struct gathering *gathering = &enforcement->gathering;
    const struct head *head = gathering->request.head;
    struct digest id, *fingerprint = &enforcement->fingerprint;
    digest_begin(&id);
    digest_add_part(&id, str_from(gathering->destination.upstream->name));
    bool known = idempotency_add_caller(&id, head);
    digest_add_part(&id, idempotency_key_of(head));
    digest_begin(fingerprint);
    digest_add_part(fingerprint, head->method);
    idempotency_add_target(fingerprint, &gathering->request, gathering->destination.route);
    for (size_t i = 0; !known && i < head->field_count; i++) {
        if (head->fields[i].id == FIELD_COOKIE && head->fields[i].value.len > 0) {
            digest_add_part(fingerprint, head->fields[i].value);
        }
    }
    /* An empty part ends the cookies, so that no body can pass for one. */
    digest_add_part(fingerprint, STR(""));
    return digest_end(&id, enforcement->key.id);
}

static enum stage run_receiving(struct enforcement *enforcement)
{
    enum gathered gathered = gathering_receive(&enforcement->gathering);
    if (gathered != GATHERED_ALL) {
        return gathered == GATHERED_SOME ? STAGE_RECEIVING : STAGE_DONE;
    }
    return begin_hashing(enforcement) ? STAGE_HASHING : refuse_for_memory(enforcement);
}

/* ---- Its life ---- */

static void enter(struct enforcement *enforcement, enum stage stage)
{
    if ((enforcement->stage == STAGE_WAITING) != (stage == STAGE_WAITING)) {
        count_as_waiting(enforcement, stage == STAGE_WAITING);
    }
    enforcement->stage = stage;
}

static void enforcement_free(struct gathering *gathering)
{
    struct enforcement *enforcement = CONTAINER_OF(gathering, struct enforcement, gathering);
    enter(enforcement, STAGE_DONE);
    release_job(enforcement);
    lock_leave(&enforcement->ticket);
    digest_fini(&enforcement->fingerprint);
    recording_fini(&enforcement->recording);
    gathering_fini(gathering);
    free(enforcement);
}

static void run(struct task *task)
{
    static enum stage (*const stages[])(struct enforcement *) = {
        run_receiving, run_hashing, run_asking, run_waiting, run_running, run_replaying};
    struct enforcement *enforcement = CONTAINER_OF(task, struct enforcement, gathering.task);
    for (enum stage before = STAGE_DONE; enforcement->stage != before;) {
        before = enforcement->stage;
        enter(enforcement, stages[before](enforcement));
        if (enforcement->stage == STAGE_DONE) {
            enforcement_free(&enforcement->gathering);
            return;
        }
    }
}

struct problem enforcement_start(struct proxy *proxy, const struct downstream *downstream,
                                 const struct request *request, struct destination destination)
{
    bool ambiguous = idempotency_keys_differ(request->head);
    struct enforcement *enforcement = ambiguous ? NULL : calloc(1, sizeof *enforcement);
    if (!enforcement) {
        destination_fini(&destination);
        return ambiguous ? problem_two_keys() : problem_of_refusal(REFUSAL_SHORTAGE, NULL);
    }
    struct gathering *gathering = &enforcement->gathering;
    gathering_init(gathering, proxy, downstream, request, destination, run);
    gathering->free = enforcement_free;
    enforcement->key.keep_us = gathering_policy(gathering)->retry.keep_results_us;
    enforcement->timeouts = gathering_policy(gathering)->timeouts;
    recording_init(&enforcement->recording, downstream->stream, request->head, &gathering->task);
    return (struct problem){0};
}
