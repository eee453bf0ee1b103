/* The rules for continuing a cut download with a range request. */
#pragma once

#include "http/head.h"

/*
 * The value for If-Range: a strong ETag or, when there is no ETag at all, a Last-Modified that is
 * a minute or more before Date. Empty when the response has neither.
 */
struct str range_validator(const struct head *response);

/*
 * A 200 with a length and an ETag or a Last-Modified, in answer to a GET. Dates are costly to read
 * and few downloads are cut, so whether that field will do is for range_validator to say then.
 */
bool range_may_resume(const struct head *request, const struct head *response);

/* Whether `next` is a 206 that carries exactly the rest of `first`, from `offset` on. */
bool range_continues(const struct head *first, int64_t offset, const struct head *next);
