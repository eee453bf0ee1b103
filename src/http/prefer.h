/* The Prefer field of RFC 7240. */
#pragma once

#include "http/head.h"

/* Whether the request has the preference of that name, with any value or parameters. */
bool prefer_has(const struct head *request, struct str name);

/* Writes all its other preferences as one value, in `space`, which has prefer_size bytes. */
struct str prefer_without(const struct head *request, struct str name, char *space);
size_t prefer_size(const struct head *request);
