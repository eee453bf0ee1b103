/* The hashes by which requests are told apart: what they ask for, and who asks. */
#pragma once

#include "http/head.h"

/*
 * A hash of the first three segments of a target's path, less those that look like ids. The target
 * is a path or a whole URL, and its query is ignored.
 */
uint64_t traffic_path_key(struct str target);

/*
 * A hash of the request's credentials, or 0 when it has none. For a signature that changes with
 * each request, only its key id counts. The hash is salted, so it means nothing to another process,
 * and one seen in a log cannot be used to test guesses.
 */
uint64_t traffic_caller_key(const struct head *request);

enum {
    CALLER_PARTS = 5
};

/* The texts that such a hash covers, for one that must outlast the process. False without any. */
bool traffic_caller_parts(const struct head *request, struct str parts[CALLER_PARTS]);
