/* Reads a request's target, and finds its upstream and route. */
#include "proxy/target.h"

#include "call/fallback.h"
#include "config/route.h"
#include "proxy/interception.h"

#include <stdlib.h>

struct search {
    struct snapshot *snapshot;
    struct request *request;
    struct destination *found;
};

static const struct problem no_problem;

static struct problem use_listed(struct search *search, const struct upstream_config *config,
                                 const struct route_config *matched)
{
    struct route *route = snapshot_listed_route(search->snapshot, config, matched);
    if (!route) {
        return problem_of_refusal(REFUSAL_SHORTAGE, NULL);
    }
    *search->found = destination_listed(route);
    return no_problem;
}

/* The whole chain is found now, so that the request never needs the config again. */
static struct problem route_listed(struct search *search, const struct upstream_config *config)
{
    const struct request *request = search->request;
    struct problem problem =
        use_listed(search, config, route_path(config, request->head->method, request->path));
    if (problem.status != 0 || !config->fallback) {
        return problem;
    }
    struct request onward = *request;
    if (!fallback_rebase(&onward, search->found->route)) {
        return problem;
    }
    struct search next = {search->snapshot, &onward, calloc(1, sizeof *next.found)};
    problem = next.found ? route_listed(&next, config->fallback)
                         : problem_of_refusal(REFUSAL_SHORTAGE, NULL);
    if (problem.status == 0) {
        search->found->fallback = next.found;
    } else {
        free(next.found);
        destination_fini(search->found);
    }
    return problem;
}

static struct problem use_unlisted(struct search *search, const struct origin *origin,
                                   const struct upstream_config *lender)
{
    struct snapshot *snapshot = search->snapshot;
    if (!lender && !snapshot->config->forward.allow_unlisted) {
        return problem_denied("this host is not listed, and forward.unlisted is deny",
                              "List it under upstreams.");
    }
    const struct request *request = search->request;
    const struct route_config *matched =
        lender && !request->connect ? route_path(lender, request->head->method, request->path)
                                    : NULL;
    struct route *route = snapshot_unlisted_route(snapshot, origin->host, lender, matched);
    if (!route) {
        return problem_of_refusal(REFUSAL_SHORTAGE, NULL);
    }
    struct upstream *upstream = registry_pin_unlisted(snapshot->registry, origin);
    if (!upstream) {
        return problem_overloaded("there is no room for one more unlisted host",
                                  "List the busiest under upstreams.");
    }
    *search->found = destination_unlisted(route, upstream);
    return no_problem;
}

/* A server picks its site by Host, so another Host would carry the credentials to another site. */
static bool is_misdirected(const struct request *request, const struct upstream_config *config,
                           const struct origin *origin)
{
    struct origin named;
    if ((config->headers.count == 0 && !config->tls.cert_file) || request->authority.len == 0) {
        return false;
    }
    return origin_parse(&named, origin->scheme, request->authority) ||
           strcmp(named.host, origin->host) != 0 || (named.has_port && named.port != origin->port);
}

/*
 * For a CONNECT, which speaks for no scheme, and for the requests inside one. Only an upstream's
 * own url shares its state and its credentials; a match through `hosts` lends the policy.
 */
static struct problem route_pinned(struct search *search, const struct origin *origin)
{
    struct request *request = search->request;
    const struct upstream_config *config = route_tunnel(search->snapshot->config, origin);
    request->pinned = true;
    for (size_t i = 0; config && i < config->url_count; i++) {
        const struct origin *own = &config->urls[i].origin;
        if (own->port != origin->port || strcmp(own->host, origin->host) != 0 ||
            (!request->connect && own->scheme != origin->scheme)) {
            continue;
        }
        request->url = (uint8_t)i;
        if (request->connect) {
            return use_listed(search, config, NULL);
        }
        return is_misdirected(request, config, origin) ? problem_misdirected()
                                                       : route_listed(search, config);
    }
    return use_unlisted(search, origin, config);
}

struct problem target_find_tunnel(struct snapshot *snapshot, struct request *request,
                                  struct destination *destination)
{
    struct origin origin;
    const char *cause = origin_parse(&origin, SCHEME_HTTPS, request->head->target);
    if (cause || !origin.has_port) {
        return problem_bad_request(cause ? cause : "a CONNECT needs a host and a port");
    }
    request->connect = true;
    request->path = request->head->target;
    return route_pinned(&(struct search){snapshot, request, destination}, &origin);
}

struct problem target_find_origin(struct snapshot *snapshot, const struct origin *origin,
                                  struct request *request, struct destination *destination)
{
    return route_pinned(&(struct search){snapshot, request, destination}, origin);
}

static struct problem route_forward(struct search *search, const struct origin *origin)
{
    struct host_match match = route_host(search->snapshot->config, origin);
    struct request *request = search->request;
    struct str host = head_value(request->head, FIELD_HOST);
    request->prefixed = match.upstream && match.prefixed;
    /* RFC 9112 has a proxy replace Host, which would lose the site that a command asks for. */
    if (interception_is_transparent() && !match.upstream && host.len > 0) {
        request->authority = host;
    }
    return match.upstream ? route_listed(search, match.upstream)
                          : use_unlisted(search, origin, NULL);
}

static struct problem read_url(struct request *request, struct url *url)
{
    const char *cause = url_parse(url, request->head->target);
    if (cause || url->origin.scheme == SCHEME_UNIX) {
        return problem_bad_request(cause ? cause : "the target's scheme must be http or https");
    }
    request->path = url->path;
    request->authority = url->authority;
    return no_problem;
}

static struct problem route_by_url(struct search *search, const struct listener_config *listener)
{
    struct url url;
    struct problem problem = read_url(search->request, &url);
    if (problem.status != 0) {
        return problem;
    }
    return listener->upstream ? route_listed(search, listener->upstream)
                              : route_forward(search, &url.origin);
}

static bool is_path(const struct head *head)
{
    return head->target.ptr[0] == '/' ||
           (str_equal(head->target, STR("*")) && str_equal(head->method, STR("OPTIONS")));
}

struct problem target_find(struct snapshot *snapshot, const struct listener_config *listener,
                           struct request *request, struct destination *destination)
{
    struct search search = {snapshot, request, destination};
    const struct head *head = request->head;
    request->connect = str_equal(head->method, STR("CONNECT"));
    request->prefixed = listener->upstream != NULL;
    if (request->connect && listener->upstream) {
        return problem_denied("this listener serves one upstream, and opens no tunnel",
                              "Use a listener that has no upstream.");
    }
    if (request->connect) {
        return target_find_tunnel(snapshot, request, destination);
    }
    if (!is_path(head)) {
        return route_by_url(&search, listener);
    }
    request->path = head->target;
    if (!listener->upstream) {
        struct problem problem = problem_bad_request("a forward proxy needs a whole URL");
        problem.advice = "Name it in http_proxy, or give this listener an upstream.";
        return problem;
    }
    request->authority = head_value(head, FIELD_HOST);
    return route_listed(&search, listener->upstream);
}

struct problem target_find_inside(struct snapshot *snapshot, const struct origin *origin,
                                  struct request *request, struct destination *destination)
{
    const struct head *head = request->head;
    struct url url;
    if (str_equal(head->method, STR("CONNECT"))) {
        return problem_denied("a tunnel that is intercepted cannot hold another",
                              "Put this host in forward.intercept.except.");
    }
    request->path = head->target;
    request->authority = head_value(head, FIELD_HOST);
    struct problem problem = is_path(head) ? no_problem : read_url(request, &url);
    return problem.status != 0 ? problem
                               : target_find_origin(snapshot, origin, request, destination);
}

/* ---- Stored requests ---- */

/* It stays with the upstream that took it, and follows that upstream to a new url. */
static enum routing find_stored(void *context, struct str upstream, const struct origin *origin,
                                struct request *request, struct destination *destination)
{
    struct snapshot *snapshot = context;
    struct search search = {snapshot, request, destination};
    const struct table_entry *named = table_find(&snapshot->config->names, upstream);
    if (upstream.len > 0 && !named) {
        return ROUTING_GONE;
    }
    struct problem problem;
    if (request->pinned) {
        problem = route_pinned(&search, origin);
    } else if (named) {
        problem = route_listed(&search, CONTAINER_OF(named, struct upstream_config, by_name));
    } else {
        problem = route_forward(&search, origin);
    }
    if (problem.status == 0) {
        return ROUTING_FOUND;
    }
    return problem.status == 503 ? ROUTING_BUSY : ROUTING_GONE;
}

static void release_snapshot(void *snapshot)
{
    snapshot_release(snapshot);
}

const struct outbox_router target_router = {find_stored, release_snapshot};
