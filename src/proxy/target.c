/* Reads a request's target, and finds its upstream and route. */
#include "proxy/target.h"

#include "config/route.h"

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
    struct search next = {search->snapshot, search->request, malloc(sizeof *next.found)};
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
    struct route *route = snapshot_unlisted_route(snapshot, origin->host, lender);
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

/* Only an upstream's own address shares its state; a match through `hosts` lends the policy. */
static struct problem aim_tunnel(struct search *search)
{
    struct request *request = search->request;
    struct origin origin;
    const char *cause = origin_parse(&origin, SCHEME_HTTPS, request->head->target);
    if (cause || !origin.has_port) {
        return problem_bad_request(cause ? cause : "a CONNECT needs a host and a port");
    }
    request->path = request->head->target;
    const struct upstream_config *config = route_tunnel(search->snapshot->config, &origin);
    for (size_t i = 0; config && i < config->url_count; i++) {
        const struct origin *own = &config->urls[i].origin;
        if (own->port == origin.port && strcmp(own->host, origin.host) == 0) {
            request->url = (uint8_t)i;
            return use_listed(search, config, NULL);
        }
    }
    return use_unlisted(search, &origin, config);
}

static struct problem aim_forward(struct search *search, const struct origin *origin)
{
    struct host_match match = route_host(search->snapshot->config, origin);
    search->request->prefixed = match.upstream && match.prefixed;
    return match.upstream ? route_listed(search, match.upstream)
                          : use_unlisted(search, origin, NULL);
}

static struct problem aim_by_url(struct search *search, const struct listener_config *listener)
{
    struct url url;
    const char *cause = url_parse(&url, search->request->head->target);
    if (cause || url.origin.scheme == SCHEME_UNIX) {
        return problem_bad_request(cause ? cause : "the target's scheme must be http or https");
    }
    search->request->path = url.path;
    search->request->authority = url.authority;
    return listener->upstream ? route_listed(search, listener->upstream)
                              : aim_forward(search, &url.origin);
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
        return aim_tunnel(&search);
    }
    if (!is_path(head)) {
        return aim_by_url(&search, listener);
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
