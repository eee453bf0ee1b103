/* What a call is asked to send, and what it has to work with. */
#pragma once

#include "body/upload.h"
#include "call/context.h"
#include "call/edits.h"

struct request;
struct timeline;

/* For a driver that has something to add. */
struct request_hooks {
    /* Before each attempt. */
    void (*on_head)(const struct request *request, struct edits *edits);
    /* For each 1xx response. To let the body come after a 100, it clears `upload->expecting`. */
    void (*on_interim)(const struct request *request, const struct head *response);
};

/* The driver fills it in, and keeps it and all that it points to for as long as the call. */
struct request {
    struct call_context *context;
    struct task *task;                 /* is woken whenever the call may have progress to make */
    const struct request_hooks *hooks; /* may be NULL */
    const struct head *head;
    struct upload *upload;     /* a later call can send the same body again */
    struct str path;           /* query included */
    struct str authority;      /* the client's, for a route that preserves it; may be empty */
    uint64_t id;               /* its Retryd-Request-Id */
    struct timeline *timeline; /* from trace_begin; NULL unless it is sampled or tailed */
    uint64_t client_id;        /* 0, or that of the client whose login its connections hold */
    bool prefixed;             /* the url's path goes before `path` */
    bool bare;                 /* and no slash follows it, for the client named the url itself */
    bool connect;              /* asks for a tunnel, so nothing is sent */
    bool internal;             /* it is retryd's own business, and no log line tells of it */
    bool enforced;             /* retryd enforces its key, so once sent it is never sent again */
    bool pinned; /* it is a CONNECT or came inside one, and keeps that target and its Host */
    uint8_t url; /* with `pinned`, the one that it names */
};

/* A query may hold credentials. */
static inline struct str request_path_without_query(const struct request *request)
{
    struct str target = request->path.len > 0 ? request->path : STR("");
    struct str path = str_cut(&target, '?');
    return str_cut(&path, '#');
}

/* Whether it names no resource: a CONNECT, or an OPTIONS with no path (RFC 9112, section 3.2). */
static inline bool request_is_for_server(const struct request *request)
{
    return request->connect || str_equal(request->path, STR("*")) ||
           (request->path.len == 0 && str_equal(request->head->method, STR("OPTIONS")));
}

/* What goes before its path at that url: the url's own path, and a slash where one is missing. */
static inline struct str request_prefix(const struct request *request,
                                        const struct endpoint *endpoint)
{
    bool prefixed = request->prefixed && endpoint->prefix.len > 0;
    struct str prefix = prefixed ? endpoint->prefix : (struct str){"/", 0};
    prefix.len += !str_starts_with(request->path, STR("/")) && !(prefixed && request->bare);
    return prefix;
}
