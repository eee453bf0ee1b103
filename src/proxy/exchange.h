/* An exchange ties a client's stream to a call, from the request's head to the response's end. */
#pragma once

#include "proxy/heads.h"
#include "proxy/proxy.h"

/*
 * `request` has what target_find filled in. It takes over `destination` and, on success, the stream
 * and the request's head. False when memory is short.
 */
bool exchange_start(struct proxy *proxy, const struct downstream *downstream,
                    const struct request *request, struct destination destination);

/*
 * The same for a request whose body is whole in `upload`, which it takes over too. The call that it
 * returns may be read until the stream's close has returned. After NULL, it has taken over nothing.
 */
const struct call *exchange_start_gathered(struct proxy *proxy, const struct downstream *downstream,
                                           const struct request *request,
                                           struct destination destination, struct upload *upload);

/* Cuts every one that is still under way. */
void exchange_cancel_all(struct proxy *proxy);
