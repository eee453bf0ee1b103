/* What retryd, as a proxy, changes in the heads that pass through it. Each writer only buffers. */
#pragma once

#include "call/call.h"
#include "stream/service.h"

enum {
    VIA_SIZE = sizeof "1.1 retryd-01234567"
};

/* A listener's entry in Via, for a message that came as HTTP/1.0, HTTP/1.1 or HTTP/2. */
struct via {
    char text[3][VIA_SIZE];
};

struct downstream;

enum takeover {
    TAKEOVER_PENDING,
    TAKEOVER_DECLINED,
    TAKEOVER_DUE,
};

/* Lets interception take a tunnel's client back, should it speak before the server does. */
struct takeover_hooks {
    /* Asked before each move, for as long as it is pending. It consumes nothing. */
    enum takeover (*poll)(const struct downstream *downstream, bool server_spoke);
    /* After TAKEOVER_DUE. On success it takes over the stream and the CONNECT. */
    bool (*take_over)(const struct downstream *downstream, struct head *request);
};

/* A client's side of one request. */
struct downstream {
    struct stream *stream;
    struct client *client;
    const struct via *via;
    uint64_t id;                           /* the request's */
    bool mapped;                           /* its listener serves one upstream */
    bool opened;                           /* it is a CONNECT that has had its 200 */
    const struct takeover_hooks *takeover; /* may be NULL */
};

/* `mark` is the listener's in all workers, and no other's: seen in Via, it shows a loop. */
void via_init(struct via *via, uint32_t mark);
bool via_is_in(const struct via *via, const struct head *request);

/* The Max-Forwards of an OPTIONS or a TRACE; -1 when there is none to heed. */
int64_t heads_forwards_left(const struct head *request);

/* Adds what the upstream should know of the way that the request came. */
void heads_edit_request(const struct downstream *downstream, const struct head *request,
                        struct edits *edits);

enum stream_status heads_write_interim(const struct downstream *downstream,
                                       const struct head *response);

/* The 200 to a CONNECT for which nothing has been dialed. */
enum stream_status heads_write_established(const struct downstream *downstream);

/* The call's response or, for a CONNECT, the 200 that opens its tunnel. */
enum stream_status heads_write_response(const struct downstream *downstream,
                                        const struct call *call, bool last);

/* The fields that tell the client what the call went through. */
void heads_add_report(struct edits *edits, const struct call *call, enum stop stop);

/* Two of those, for an answer that had no call. The second tells an SDK to make no retry itself. */
void heads_add_stop(struct edits *edits, enum stop stop);
void heads_forbid_retry(struct edits *edits, bool grpc);
