/* A registry and its history, on a virtual clock. */
#pragma once

#include "../suite.h"
#include "admin/status.h"

#define STEP_US (STEP_SECONDS * SECOND_US)

extern struct registry *registry;
extern struct history history;
extern struct cause failure_cause; /* of each REQUEST_FAILURE; a 500 at first */

void set_up(void);
void tear_down(void);
void pass_steps(int count);

/* Each pins the upstream, and count_requests unpins it. */
struct upstream *listed(const char *name);
struct upstream *host(int port);
void count_requests(struct upstream *upstream, enum request_outcome outcome, int count);

struct series *series_of(const char *name);
bool finish(struct scrape *scrape, struct evbuffer *out);
json_t *parse_and_free(struct evbuffer *out);
json_t *report(void);
const char *upstream_text(const json_t *status, size_t index, const char *key);
void assert_first_health(const char *health);
