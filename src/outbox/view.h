/* Deliveries and endpoints as `retryd outbox` shows them. A result is NULL when memory is short. */
#pragma once

#include "store/listing.h"

#include <jansson.h>

/* Escaped, since a request's bytes need not be UTF-8, which JSON's must be. */
json_t *view_text(struct str bytes);

/* A line of a listing, and all that listing_find gives. */
json_t *view_summary(const struct listed_delivery *delivery);
json_t *view_delivery(const struct listed_delivery *delivery);

json_t *view_endpoint(const struct listed_endpoint *endpoint);

/* The delivery_state of that name, or LISTING_ANY_STATE when there is none. */
int view_find_state(const char *name);

/* Undoes view_text, so that any URL that was shown can be typed. `space` is as long as `text`. */
struct str view_unescape(const char *text, char *space);
