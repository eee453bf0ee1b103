/* A registry and its history, on a virtual clock. */
#include "fixture.h"

#include "io/loop.h"

static const struct protection_settings settings = {
    .budget = {.enabled = true, .burst = 100},
    .breaker = {.window_us = SECOND_US},
    .throttle = {.window_us = SECOND_US},
    .limits = {.max_concurrent = AUTO},
};
static struct loop *loop;
struct registry *registry;
struct history history;
struct cause failure_cause;

void set_up(void)
{
    failure_cause = (struct cause){CAUSE_ANSWER, .code = 500};
    loop = loop_new();
    loop_enter(loop);
    registry = registry_new();
    registry_configure_unlisted(registry, &(struct policy){.protection = settings});
    history_init(&history, registry, loop_now_us());
}

void tear_down(void)
{
    history_fini(&history);
    registry_free(registry);
    loop_free(loop);
}

void pass_steps(int count)
{
    for (int i = 0; i < count; i++) {
        history_collect(&history, history.now_us + STEP_US);
    }
}

void count_requests(struct upstream *upstream, enum request_outcome outcome, int count)
{
    for (int i = 0; i < count; i++) {
        tally_attempt(&upstream->tally);
        upstream->tally.ended_attempts++;
        if (outcome == REQUEST_FAILURE) {
            tally_cause(&upstream->tally, failure_cause, history.now_us);
        } else if (outcome == REQUEST_REJECTED) {
            struct cause refusal = {CAUSE_UNSENT, .code = STOP_BREAKER_OPEN};
            tally_cause(&upstream->tally, refusal, history.now_us);
        } else if (outcome != REQUEST_CANCELLED) {
            tally_success(&upstream->tally, history.now_us);
        }
        tally_request(&upstream->tally, outcome, MILLISECOND_US);
    }
    upstream_unpin(upstream);
}

struct upstream *listed(const char *name)
{
    return registry_pin_listed(registry, name, &settings);
}

struct upstream *host(int port)
{
    struct origin origin = {.port = (uint16_t)port, .host = "host"};
    return registry_pin_unlisted(registry, &origin);
}

struct series *series_of(const char *name)
{
    struct table_entry *entry = table_find(&history.by_name, str_from(name));
    return entry != NULL ? CONTAINER_OF(entry, struct series, entry) : NULL;
}

bool finish(struct scrape *scrape, struct evbuffer *out)
{
    bool finished = scrape != NULL && scrape_write(scrape, out, SIZE_MAX) == SCRAPE_FINISHED;
    scrape_free(scrape);
    return finished;
}

json_t *parse_and_free(struct evbuffer *out)
{
    json_t *status =
        json_loadb((char *)evbuffer_pullup(out, -1), evbuffer_get_length(out), 0, NULL);
    ck_assert_ptr_nonnull(status);
    evbuffer_free(out);
    return status;
}

json_t *report(void)
{
    struct evbuffer *out = evbuffer_new();
    ck_assert(finish(status_start(&history, true, NULL, out), out));
    return parse_and_free(out);
}

const char *upstream_text(const json_t *status, size_t index, const char *key)
{
    json_t *upstream = json_array_get(json_object_get(status, "upstreams"), index);
    return json_string_value(json_object_get(upstream, key));
}

void assert_first_health(const char *health)
{
    json_t *status = report();
    ck_assert_str_eq(upstream_text(status, 0, "health"), health);
    json_decref(status);
}
