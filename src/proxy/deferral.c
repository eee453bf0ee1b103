/* The stages of a request on its way into the outbox: one function for each. */
#include "proxy/deferral.h"

#include "http/prefer.h"
#include "io/deadline.h"
#include "observe/metrics.h"
#include "outbox/submission.h"
#include "proxy/gathering.h"
#include "proxy/idempotency.h"
#include "proxy/lock.h"

#include <stdlib.h>

/* These spoke to retryd about this one exchange, and would mislead at a later try. */
#define FIELDS_SPENT                                                                     \
    (FIELD_BIT(FIELD_EXPECT) | FIELD_BIT(FIELD_PREFER) | FIELD_BIT(FIELD_RETRYD_ORDER) | \
     FIELD_BIT(FIELD_RETRYD_TIMEOUT_MS))

#define RESPOND_ASYNC STR("respond-async")

enum stage {
    STAGE_RECEIVING,
    STAGE_QUEUED, /* waits for its turn to bring the body into memory */
    STAGE_COPYING,
    STAGE_STORING,
    STAGE_DONE,
};

struct deferral {
    struct gathering gathering;
    enum stage stage;
    struct ticket ticket;
    bool keyed;
    struct digest fingerprint; /* of one that is keyed */
    char *body;
    struct submission *submission;
    char id[DELIVERY_ID_SIZE];
};

/* A tunnel or a gRPC call is a conversation, which cannot be had later. */
bool deferral_applies(const struct policy *policy, const struct request *request)
{
    const struct head *head = request->head;
    enum outbox_mode mode = policy->outbox.mode;
    return mode != OUTBOX_OFF && !request->connect && !head->upgrade && !head_is_grpc(head) &&
           (mode == OUTBOX_ALWAYS || prefer_has(head, RESPOND_ASYNC));
}

static enum stage refuse(struct deferral *deferral, struct problem problem)
{
    gathering_refuse(&deferral->gathering, problem);
    return STAGE_DONE;
}

static enum stage refuse_for_memory(struct deferral *deferral)
{
    return refuse(deferral, problem_of_refusal(REFUSAL_SHORTAGE, NULL));
}

static enum stage refuse_for_crowding(struct deferral *deferral)
{
    return refuse(deferral, problem_overloaded("too many large bodies wait for the store", NULL));
}

/* ---- What is stored ---- */

/* The head as each try is to send it. It borrows from the request's and from `edits`. */
static struct head *head_to_store(const struct gathering *gathering, struct edits *edits)
{
    const struct head *own = gathering->request.head;
    bool keyed = idempotency_key_of(own).len > 0;
    edits_init(edits, FIELDS_SPENT | (keyed ? 0 : FIELD_BIT(FIELD_IDEMPOTENCY_KEY)));
    heads_edit_request(&gathering->downstream, own, edits);
    size_t size = sizeof *own + (own->field_count + edits->count + 1) * sizeof *own->fields;
    struct head *head = malloc(size + prefer_size(own));
    if (!head) {
        return NULL;
    }
    memcpy(head, own, sizeof *head);
    head->field_count = 0;
    head->present = 0;
    for (size_t i = 0; i < own->field_count; i++) {
        if (!own->fields[i].hop_by_hop && !(FIELD_BIT(own->fields[i].id) & edits->dropped)) {
            head_append(head, own->fields[i]);
        }
    }
    for (size_t i = 0; i < edits->count; i++) {
        head_append(head, edits->added[i]);
    }
    struct str preferences = prefer_without(own, RESPOND_ASYNC, (char *)head + size);
    if (preferences.len > 0) {
        head_append(head, field_make(FIELD_PREFER, preferences));
    }
    return head;
}

static bool digest_key(const struct gathering *gathering, unsigned char sum[DIGEST_SIZE])
{
    struct digest digest;
    digest_begin(&digest);
    digest_add_part(&digest, str_from(gathering->destination.upstream->name));
    idempotency_add_target(&digest, &gathering->request, gathering->destination.route);
    idempotency_add_caller(&digest, gathering->request.head);
    digest_add_part(&digest, idempotency_key_of(gathering->request.head));
    return digest_end(&digest, sum);
}

/* False when memory is short. */
static bool submit(struct deferral *deferral)
{
    struct gathering *gathering = &deferral->gathering;
    unsigned char key[DIGEST_SIZE], fingerprint[DIGEST_SIZE];
    if (deferral->keyed &&
        !(digest_key(gathering, key) && digest_end(&deferral->fingerprint, fingerprint))) {
        return false;
    }
    struct edits edits;
    struct request request = gathering->request;
    struct head *head = head_to_store(gathering, &edits);
    if (!head) {
        return false;
    }
    request.head = head;
    size_t digest_size = deferral->keyed ? DIGEST_SIZE : 0;
    struct submitted submitted = {
        .request = &request,
        .destination = &gathering->destination,
        .order = head_value(gathering->request.head, FIELD_RETRYD_ORDER),
        .key = {(const char *)key, digest_size},
        .fingerprint = {(const char *)fingerprint, digest_size},
        .body = deferral->body,
        .body_size = (size_t)gathering->upload.kept.length,
    };
    deferral->submission = submission_start(gathering->proxy->outbox, &submitted, &gathering->task);
    deferral->body = NULL;
    free(head);
    return deferral->submission != NULL;
}

/* ---- The stages ---- */

/*
 * The store needs a body in one piece. Those in memory count toward process.replay_memory until
 * they are stored, and those in files take turns, so that only one is ever in memory.
 */
static enum stage run_receiving(struct deferral *deferral)
{
    struct gathering *gathering = &deferral->gathering;
    enum gathered gathered = gathering_receive(gathering);
    if (gathered != GATHERED_ALL) {
        return gathered == GATHERED_SOME ? STAGE_RECEIVING : STAGE_DONE;
    }
    if (replay_is_spilled(&gathering->upload.kept) &&
        lock_take(&deferral->ticket, STR("spilled body"), &gathering->task) > LOCK_QUEUED) {
        return refuse_for_crowding(deferral);
    }
    return STAGE_QUEUED;
}

static enum stage run_queued(struct deferral *deferral)
{
    struct gathering *gathering = &deferral->gathering;
    size_t size = (size_t)gathering->upload.kept.length;
    if (deferral->ticket.lock && !lock_is_held(&deferral->ticket)) {
        int64_t until_us = gathering->moved_us + gathering_policy(gathering)->timeouts.total_us;
        return task_is_due(&gathering->task, until_us) ? refuse_for_crowding(deferral)
                                                       : STAGE_QUEUED;
    }
    if (size > 0 && !(deferral->body = malloc(size))) {
        return refuse_for_memory(deferral);
    }
    if (deferral->keyed) {
        digest_begin(&deferral->fingerprint);
        digest_add_part(&deferral->fingerprint, gathering->request.head->method);
    }
    return STAGE_COPYING;
}

static enum stage run_copying(struct deferral *deferral)
{
    enum gathered gathered = gathering_scan(
        &deferral->gathering, deferral->keyed ? &deferral->fingerprint : NULL, deferral->body);
    if (gathered != GATHERED_ALL) {
        return gathered == GATHERED_SOME ? STAGE_COPYING : STAGE_DONE;
    }
    return submit(deferral) ? STAGE_STORING : refuse_for_memory(deferral);
}

static enum stage send_accepted(struct deferral *deferral)
{
    struct request_ending *ending = &deferral->gathering.ending;
    ending->status = 202;
    ending->outcome = REQUEST_SUCCESS;
    ending->delivery = submission_id(deferral->submission, deferral->id);
    struct reply reply;
    gathering_begin_reply(&deferral->gathering, &reply);
    edits_append(&reply.edits, FIELD_PREFERENCE_APPLIED, RESPOND_ASYNC);
    edits_append(&reply.edits, FIELD_RETRYD_DELIVERY, ending->delivery);
    reply_empty(&reply, ending->status);
    return STAGE_DONE;
}

static enum stage run_storing(struct deferral *deferral)
{
    switch (submission_poll(deferral->submission)) {
    case SUBMISSION_PENDING:
        return STAGE_STORING;
    case SUBMISSION_ACCEPTED:
        return send_accepted(deferral);
    case SUBMISSION_CONFLICT:
        return refuse(deferral, problem_key_reused());
    default:
        return refuse(deferral, problem_unstored(store_trouble(deferral->gathering.proxy->store)));
    }
}

static void deferral_free(struct gathering *gathering)
{
    struct deferral *deferral = CONTAINER_OF(gathering, struct deferral, gathering);
    /* A body that is malformed or stalls is no refusal of the outbox's. */
    if (gathering->ending.status >= 413) {
        metric_add(METRIC_OUTBOX_REFUSED, 1);
    }
    submission_release(deferral->submission);
    free(deferral->body);
    digest_fini(&deferral->fingerprint);
    lock_leave(&deferral->ticket);
    gathering_fini(gathering);
    free(deferral);
}

static void run(struct task *task)
{
    static enum stage (*const stages[])(struct deferral *) = {run_receiving, run_queued,
                                                              run_copying, run_storing};
    struct deferral *deferral = CONTAINER_OF(task, struct deferral, gathering.task);
    for (enum stage before = STAGE_DONE; deferral->stage != before;) {
        before = deferral->stage;
        deferral->stage = stages[before](deferral);
        if (deferral->stage == STAGE_DONE) {
            deferral_free(&deferral->gathering);
            return;
        }
    }
}

/* ---- Before the body ---- */

/* A name is judged at each try, by the addresses that it then has. */
static bool names_denied_address(const struct destination *destination)
{
    const struct origin *origin = &destination->upstream->origin;
    struct address address;
    return !destination->upstream->listed &&
           address_from_ip(&address, origin->host, origin->port) &&
           cidr_list_contains(&destination->route->deny, &address);
}

static struct problem vet(const struct head *request, const struct destination *destination)
{
    if (names_denied_address(destination)) {
        return problem_of_stop(STOP_NONE, FAILURE_DENIED, NULL, true);
    }
    if (request->codings.len > 0) {
        return problem_bad_request("the outbox takes no transfer coding but chunked");
    }
    return idempotency_keys_differ(request) ? problem_two_keys() : (struct problem){0};
}

struct problem deferral_start(struct proxy *proxy, const struct downstream *downstream,
                              const struct request *request, struct destination destination)
{
    struct problem problem = vet(request->head, &destination);
    struct deferral *deferral = problem.status == 0 ? calloc(1, sizeof *deferral) : NULL;
    if (!deferral) {
        destination_fini(&destination);
        return problem.status != 0 ? problem : problem_of_refusal(REFUSAL_SHORTAGE, NULL);
    }
    gathering_init(&deferral->gathering, proxy, downstream, request, destination, run);
    deferral->gathering.free = deferral_free;
    deferral->keyed = idempotency_key_of(request->head).len > 0;
    return problem;
}
