/*
 * Answers `retryd outbox`. Each page of an answer is one job in the store, and the next is asked
 * for only when the client has read the last.
 */
#include "outbox/commands.h"

#include "http/url.h"
#include "observe/log.h"
#include "outbox/manage.h"
#include "outbox/outbox.h"
#include "outbox/view.h"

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

static void add_item(struct page *page, struct db *db, json_t *item)
{
    if (json_array_append_new(page->items, item) != 0) {
        db_fail(db, SQLITE_NOMEM);
    }
}

static void add_summary(void *page, struct db *db, const struct listed_delivery *delivery)
{
    add_item(page, db, view_summary(delivery));
}

static void add_delivery(void *page, struct db *db, const struct listed_delivery *delivery)
{
    add_item(page, db, view_delivery(delivery));
}

static void add_endpoint(void *page, struct db *db, const struct listed_endpoint *endpoint)
{
    add_item(page, db, view_endpoint(endpoint));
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

static void run_enable(struct page *page, struct db *db)
{
    struct outbox *outbox = page->question.outbox;
    struct str url = str_from(page->operand);
    char *space = malloc(url.len + 1);
    if (!space) {
        db_fail(db, SQLITE_NOMEM);
    } else if (manage_enable(outbox, db, url) ||
               manage_enable(outbox, db, view_unescape(page->operand, space))) {
        add_item(page, db,
                 json_pack("{so ss}", "url", view_text(str_cut(&url, '?')), "state", "enabled"));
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
    return error_set(error, "this daemon has no such outbox command");
}

static bool read_state(struct question *question, const char *name, struct error *error)
{
    question->state = view_find_state(name);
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
