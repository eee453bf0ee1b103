/* Whether a call that has stopped may hand its request on to its upstream's fallback. */
#pragma once

#include "call/call.h"

bool fallback_applies(const struct call *call);

/*
 * Makes the request's path relative to the route's url, as a fallback needs it, which has a path of
 * its own. False for a forward request that names something outside the url.
 */
bool fallback_rebase(struct request *request, const struct route *route);

/*
 * Finishes the call, and starts one to the fallback in its place, under the same deadline. It edits
 * `request` and its head for the new upstream. Should memory be short, the new call fails at once.
 */
void fallback_start(struct call *call, struct request *request, struct head *head);
