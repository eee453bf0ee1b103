/*
 * Answers `retryd outbox`. Each page of an answer is one job in the store, and the next is asked
 * for only when the client has read the last.
 */
#include "outbox/commands.h"

#include "http/url.h"
#include "observe/escape.h"
#include "observe/log.h"
#include "outbox/manage.h"
#include "outbox/outbox.h"
#include "store/listing.h"

#include <ctype.h>
#include <stdlib.h>

struct page;

struct verb {
    const char *name;
    void (*run)(struct page *page, struct db *db); /* it adds no item if its operand is unknown */
    enum {
        TAKES_NOTHING,
        TAKES_STATE,
        TAKES_ID,
        TAKES_URL
    } operand;
    const char *event; /* for the log, if it changes anything */
};

struct question {
    struct outbox *outbox;
    const struct verb *verb;
    int state;
    struct delivery_id id;
};

struct page {
    struct store_job job;
    struct question question;
    struct listing_cursor start, end;
    json_t *items;
    char operand[];
};

struct pager {
    struct output output;
    struct task *task;
    struct page *page;
    size_t given; /* of the page's items */
};

static const char *const delivery_states[] = {
    [DELIVERY_PENDING] = "pending",
    [DELIVERY_DELIVERED] = "delivered",
    [DELIVERY_FAILED] = "failed",
};

static const char *const endpoint_states[] = {
    [ENDPOINT_UP] = "up",
    [ENDPOINT_DOWN] = "down",
    [ENDPOINT_DISABLED] = "disabled",
    [ENDPOINT_UNROUTED] = "unrouted",
};

/* A request's bytes need not be UTF-8, which JSON's must be. */
static json_t *text_json(struct str bytes)
{
    size_t size = 4 * bytes.len + 8;
    char *space = malloc(size);
    json_t *text = space ? json_string_nocheck(escape_bytes(bytes, space, size).ptr) : NULL;
    free(space);
    return text;
}

static json_t *text_or_null(struct str bytes)
{
    return bytes.len > 0 ? text_json(bytes) : json_null();
}

static json_t *time_or_null(int64_t wall_us)
{
    char text[sizeof "2000-01-01T00:00:00Z"];
    time_t seconds = wall_us / SECOND_US;
    struct tm parts;
    bool known = wall_us > 0 && gmtime_r(&seconds, &parts) &&
                 strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts) > 0;
    return known ? json_string(text) : json_null();
}

/* Any field may be some service's credential, so a value is shown only if it is known not to be. */
static bool may_show(struct str name)
{
    static const struct str harmless[] = {
        STR_INIT("Content-Encoding"), STR_INIT("Content-Type"), STR_INIT("Idempotency-Key"),
        STR_INIT("Retryd-Order"),     STR_INIT("traceparent"),  STR_INIT("User-Agent"),
    };
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        if (str_equal_nocase(name, harmless[i])) {
            return true;
        }
    }
    return false;
}

static json_t *fields_json(struct str lines)
{
    json_t *fields = json_array();
    while (fields && lines.len > 0) {
        struct str line = str_cut(&lines, '\n');
        struct str name = str_cut(&line, ':');
        struct str value = str_trim(str_cut(&line, '\r'));
        json_t *field = json_pack("{so so}", "name", text_json(name), "value",
                                  may_show(name) ? text_json(value) : json_null());
        if (json_array_append_new(fields, field) != 0) {
            json_decref(fields);
            return NULL;
        }
    }
    return fields;
}

/* The URL goes without its query, which may hold a credential. */
static json_t *summary_json(const struct listed_delivery *delivery)
{
    char id[DELIVERY_ID_SIZE];
    delivery_id_format((struct delivery_id){.seq = delivery->seq, .nonce = delivery->nonce}, id);
    struct str url = delivery->url;
    json_t *status = delivery->last_status ? json_integer(delivery->last_status) : json_null();
    return json_pack("{ss ss so so sI so so}", "id", id, "state", delivery_states[delivery->state],
                     "method", text_json(delivery->method), "url", text_json(str_cut(&url, '?')),
                     "tries", (json_int_t)delivery->tries, "last_status", status, "next_try",
                     time_or_null(delivery->next_try_us));
}

static json_t *details_json(const struct listed_delivery *delivery)
{
    bool pending = delivery->state == DELIVERY_PENDING;
    json_t *endpoint =
        pending ? json_string(endpoint_states[delivery->endpoint_state]) : json_null();
    return json_pack("{so so so so so sI so}", "last_try", time_or_null(delivery->last_try_us),
                     "last_error", text_or_null(delivery->last_error), "accepted",
                     time_or_null(delivery->accepted_us), "upstream",
                     text_or_null(delivery->upstream), "endpoint_state", endpoint, "body_size",
                     (json_int_t)delivery->body_size, "headers", fields_json(delivery->fields));
}

static void add_item(struct page *page, struct db *db, json_t *item)
{
    if (json_array_append_new(page->items, item) != 0) {
        db_fail(db, SQLITE_NOMEM);
    }
}

static void add_summary(void *page, struct db *db, const struct listed_delivery *delivery)
{
    add_item(page, db, summary_json(delivery));
}

static void add_delivery(void *page, struct db *db, const struct listed_delivery *delivery)
{
    json_t *item = summary_json(delivery);
    if (json_object_update_new(item, details_json(delivery)) != 0) {
        db_fail(db, SQLITE_NOMEM);
    }
    add_item(page, db, item);
}

static void add_endpoint(void *page, struct db *db, const struct listed_endpoint *endpoint)
{
    add_item(page, db,
             json_pack("{so so ss sI so so so}", "url", text_json(endpoint->url), "upstream",
                       text_or_null(endpoint->upstream), "state", endpoint_states[endpoint->state],
                       "pending", (json_int_t)endpoint->pending, "oldest",
                       time_or_null(endpoint->oldest_us), "last_failure",
                       time_or_null(endpoint->last_failure_us), "next_try",
                       time_or_null(endpoint->next_try_us)));
}

static void run_list(struct page *page, struct db *db)
{
    listing_deliveries(db, page->question.state, &page->end, add_summary, page);
}

static void run_endpoints(struct page *page, struct db *db)
{
    listing_endpoints(db, &page->end, add_endpoint, page);
}

static void run_show(struct page *page, struct db *db)
{
    listing_find(db, page->question.id.seq, page->question.id.nonce, add_delivery, page);
}

static void run_retry(struct page *page, struct db *db)
{
    if (manage_retry(page->question.outbox, db, page->question.id)) {
        run_show(page, db);
    }
}

static void run_drop(struct page *page, struct db *db)
{
    if (manage_drop(page->question.outbox, db, page->question.id)) {
        add_item(page, db, json_pack("{ss ss}", "id", page->operand, "state", "dropped"));
    }
}

/* Undoes text_json, so that any URL that was shown can be typed. `space` is as long as `text`. */
static struct str unescape(const char *text, char *space)
{
    size_t length = 0;
    while (*text) {
        if (strncmp(text, "\\x", 2) == 0 && isxdigit((unsigned char)text[2]) &&
            isxdigit((unsigned char)text[3])) {
            space[length++] = (char)strtol((char[]){text[2], text[3], '\0'}, NULL, 16);
            text += 4;
        } else {
            space[length++] = *text++;
        }
    }
    return (struct str){space, length};
}

static void run_enable(struct page *page, struct db *db)
{
    struct outbox *outbox = page->question.outbox;
    struct str url = str_from(page->operand);
    char *space = malloc(url.len + 1);
    if (!space) {
        db_fail(db, SQLITE_NOMEM);
    } else if (manage_enable(outbox, db, url) ||
               manage_enable(outbox, db, unescape(page->operand, space))) {
        add_item(page, db,
                 json_pack("{so ss}", "url", text_json(str_cut(&url, '?')), "state", "enabled"));
    }
    free(space);
}

static const struct verb verbs[] = {
    {"list", run_list, TAKES_STATE, NULL},
    {"endpoints", run_endpoints, TAKES_NOTHING, NULL},
    {"show", run_show, TAKES_ID, NULL},
    {"retry", run_retry, TAKES_ID, "delivery retried by hand"},
    {"drop", run_drop, TAKES_ID, "delivery dropped by hand"},
    {"enable", run_enable, TAKES_URL, "endpoint enabled by hand"},
};

static void run_page(struct store_job *job, struct db *db)
{
    struct page *page = CONTAINER_OF(job, struct page, job);
    json_array_clear(page->items);
    page->end = page->start;
    page->question.verb->run(page, db);
}

/* A path can hold a secret, so an endpoint goes by its host. */
static void log_change(const struct page *page)
{
    const struct verb *verb = page->question.verb;
    struct url url;
    if (verb->operand == TAKES_ID) {
        LOG(LEVEL_INFO, verb->event, LOG_TEXT("delivery", page->operand));
    } else {
        bool parsed = url_parse(&url, str_from(page->operand)) == NULL;
        LOG(LEVEL_INFO, verb->event, LOG_STR("host", parsed ? url.authority : STR("")));
    }
}

/* A change is logged here because it is made even if its client has left. */
static void free_page(struct store_job *job)
{
    struct page *page = CONTAINER_OF(job, struct page, job);
    if (page->question.verb->event && store_status(job) == STORE_DONE &&
        json_array_size(page->items) > 0) {
        log_change(page);
    }
    json_decref(page->items);
    free(page);
}

/* NULL when memory is short. */
static struct page *ask(const struct question *question, const char *operand,
                        struct listing_cursor start, struct task *task)
{
    size_t size = strlen(operand) + 1;
    struct page *page = calloc(1, sizeof *page + size);
    if (!page || !(page->items = json_array())) {
        free(page);
        return NULL;
    }
    page->job.run = run_page;
    page->job.free = free_page;
    page->question = *question;
    page->start = start;
    memcpy(page->operand, operand, size);
    store_submit(outbox_store(question->outbox), &page->job, task);
    return page;
}

static enum output_step turn_page(struct pager *pager, struct error *error)
{
    struct page *last = pager->page;
    struct page *next = ask(&last->question, last->operand, last->end, pager->task);
    if (!next) {
        error_set(error, "out of memory");
        return OUTPUT_FAILED;
    }
    store_release(&last->job);
    pager->page = next;
    pager->given = 0;
    return OUTPUT_WAIT;
}

static enum output_step conclude(const struct page *page, struct error *error)
{
    bool found = json_array_size(page->items) > 0;
    if (!found && page->question.verb->operand == TAKES_ID) {
        error_set(error, "there is no delivery %s; one that has finished is kept for outbox.keep",
                  page->operand);
        return OUTPUT_FAILED;
    }
    if (!found && page->question.verb->operand == TAKES_URL) {
        error_set(error, "there is no such endpoint; `retryd outbox endpoints` lists them");
        return OUTPUT_FAILED;
    }
    return OUTPUT_DONE;
}

static enum output_step next_item(struct output *output, json_t **item, struct error *error)
{
    struct pager *pager = CONTAINER_OF(output, struct pager, output);
    struct page *page = pager->page;
    enum store_status status = store_status(&page->job);
    if (status == STORE_PENDING) {
        return OUTPUT_WAIT;
    }
    if (status == STORE_FAILED) {
        error_set(error, "the store failed: %s", store_trouble(page->job.store));
        return OUTPUT_FAILED;
    }
    if (pager->given < json_array_size(page->items)) {
        *item = json_incref(json_array_get(page->items, pager->given++));
        return OUTPUT_ITEM;
    }
    return page->end.more ? turn_page(pager, error) : conclude(page, error);
}

static void end_pager(struct output *output)
{
    struct pager *pager = CONTAINER_OF(output, struct pager, output);
    store_release(&pager->page->job);
    free(pager);
}

static bool read_verb(struct question *question, const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (strcmp(name, verbs[i].name) == 0) {
            question->verb = &verbs[i];
            return true;
        }
    }
    error_set(error, "this daemon has no such outbox command");
    return false;
}

static bool read_state(struct question *question, const char *name, struct error *error)
{
    question->state = LISTING_ANY_STATE;
    for (size_t i = 0; i < COUNT_OF(delivery_states); i++) {
        if (strcmp(name, delivery_states[i]) == 0) {
            question->state = (int)i;
        }
    }
    return question->state != LISTING_ANY_STATE || name[0] == '\0' ||
           error_set(error, "a state is pending, delivered or failed");
}

static bool read_operand(struct question *question, const char *operand, struct error *error)
{
    if (question->verb->operand == TAKES_STATE) {
        return read_state(question, operand, error);
    }
    return question->verb->operand != TAKES_ID ||
           delivery_id_parse(str_from(operand), &question->id) ||
           error_set(error, "'%.64s' is not a delivery's id, as Retryd-Delivery gives it", operand);
}

struct output *outbox_command(void *outbox, const json_t *request, struct task *task,
                              struct error *error)
{
    const char *verb = json_string_value(json_object_get(request, "verb"));
    const char *operand = json_string_value(json_object_get(request, "operand"));
    operand = operand ? operand : "";
    struct question question = {.outbox = outbox};
    if (!outbox) {
        error_set(error, "this daemon has no outbox, since store.path is not set");
        return NULL;
    }
    if (!read_verb(&question, verb ? verb : "", error) ||
        !read_operand(&question, operand, error)) {
        return NULL;
    }
    struct pager *pager = malloc(sizeof *pager);
    struct page *page = pager ? ask(&question, operand, (struct listing_cursor){0}, task) : NULL;
    if (!page) {
        free(pager);
        error_set(error, "out of memory");
        return NULL;
    }
    *pager = (struct pager){{.next = next_item, .end = end_pager}, .task = task, .page = page};
    return &pager->output;
}
