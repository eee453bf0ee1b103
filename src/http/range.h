/* The rules for continuing a cut download with a range request. */
#pragma once

#include "http/head.h"

/* A 200 with a length and a strong ETag, in answer to a GET. */
bool range_can_resume(const struct head *request, const struct head *response);

/* Whether `next` is a 206 that carries exactly the rest of `first`, from `offset` on. */
bool range_continues(const struct head *first, int64_t offset, const struct head *next);
