/* Reads a request's target, finds its upstream, and picks among the replicas. */
#include "proxy/target.h"

#include "config/route.h"
#include "io/loop.h"

#define AVOID_US SECOND_US

static const struct problem no_problem;

static void use_listed(struct target *target, const struct snapshot *snapshot,
                       const struct upstream_config *config, const struct head *request)
{
    const struct listed_upstream *listed = &snapshot->listed[config->index];
    const struct route_config *route = route_path(config, request->method, target->path);
    target->upstream = listed->state;
    target->policy = route ? &route->policy : &config->policy;
    target->replicas = listed->replicas;
    target->replica_count = (uint8_t)config->url_count;
    if (config->url_count > 1) {
        unsigned turn = atomic_fetch_add(&listed->state->next_replica, 1);
        target->first_replica = (uint8_t)(turn % config->url_count);
    }
    if (!config->preserve_host) {
        target->authority = STR("");
    }
}

static struct problem use_unlisted(struct target *target, const struct snapshot *snapshot,
                                   const struct origin *origin, const struct policy *policy)
{
    const struct config *config = snapshot->config;
    target->upstream =
        registry_pin_unlisted(snapshot->registry, origin, &config->defaults.protection);
    if (!target->upstream) {
        return problem_overloaded("there is no room for one more unlisted host",
                                  "List the busiest under upstreams.");
    }
    target->policy = policy;
    target->unlisted = (struct endpoint){
        .origin = &target->upstream->origin,
        .name = target->upstream->entry.key,
        .tls = origin->scheme == SCHEME_HTTPS ? snapshot->unlisted_tls : NULL,
        .deny = &config->forward.deny,
        .variant = snapshot->unlisted_variant,
    };
    return no_problem;
}

static struct problem deny_unlisted(void)
{
    return problem_denied("this host is not listed, and forward.unlisted is deny",
                          "List it under upstreams.");
}

/* The replica whose url has this host and port, or NULL. */
static struct endpoint *find_replica(const struct snapshot *snapshot,
                                     const struct upstream_config *config,
                                     const struct origin *origin)
{
    for (size_t i = 0; i < config->url_count; i++) {
        const struct origin *own = &config->urls[i].origin;
        if (own->port == origin->port && strcmp(own->host, origin->host) == 0) {
            return &snapshot->listed[config->index].replicas[i];
        }
    }
    return NULL;
}

/* Only an upstream's own address shares its state; a match through `hosts` lends the policy. */
static struct problem aim_tunnel(struct target *target, const struct snapshot *snapshot,
                                 const struct head *request)
{
    struct origin origin;
    const char *cause = origin_parse(&origin, SCHEME_HTTPS, request->target);
    if (cause || !origin.has_port) {
        return problem_bad_request(cause ? cause : "a CONNECT needs a host and a port");
    }
    target->path = request->target;
    const struct upstream_config *config = route_tunnel(snapshot->config, &origin);
    if (!config && !snapshot->config->forward.allow_unlisted) {
        return deny_unlisted();
    }
    const struct policy *policy = config ? &config->policy : &snapshot->config->defaults;
    target->replicas = config ? find_replica(snapshot, config, &origin) : NULL;
    if (!target->replicas) {
        return use_unlisted(target, snapshot, &origin, policy);
    }
    target->upstream = snapshot->listed[config->index].state;
    target->policy = policy;
    return no_problem;
}

static struct problem aim_forward(struct target *target, const struct snapshot *snapshot,
                                  const struct origin *origin, const struct head *request)
{
    struct host_match match = route_host(snapshot->config, origin);
    if (match.upstream) {
        target->prefixed = match.prefixed;
        use_listed(target, snapshot, match.upstream, request);
        return no_problem;
    }
    if (!snapshot->config->forward.allow_unlisted) {
        return deny_unlisted();
    }
    return use_unlisted(target, snapshot, origin, &snapshot->config->defaults);
}

static struct problem aim_mapped(struct target *target, const struct snapshot *snapshot,
                                 const struct listener_config *listener, const struct head *request)
{
    target->mapped = target->prefixed = true;
    use_listed(target, snapshot, listener->upstream, request);
    return no_problem;
}

static struct problem aim_by_url(struct target *target, const struct snapshot *snapshot,
                                 const struct listener_config *listener, const struct head *request)
{
    struct url url;
    const char *cause = url_parse(&url, request->target);
    if (cause || url.origin.scheme == SCHEME_UNIX) {
        return problem_bad_request(cause ? cause : "the target's scheme must be http or https");
    }
    target->path = url.path;
    target->authority = url.authority;
    return listener->upstream ? aim_mapped(target, snapshot, listener, request)
                              : aim_forward(target, snapshot, &url.origin, request);
}

static bool is_path(const struct head *request)
{
    return request->target.ptr[0] == '/' ||
           (str_equal(request->target, STR("*")) && str_equal(request->method, STR("OPTIONS")));
}

struct problem target_init(struct target *target, const struct snapshot *snapshot,
                           const struct listener_config *listener, const struct head *request)
{
    *target = (struct target){
        .replica_count = 1,
        .connect = str_equal(request->method, STR("CONNECT")),
    };
    if (target->connect && listener->upstream) {
        return problem_denied("this listener serves one upstream, and opens no tunnel",
                              "Use a listener that has no upstream.");
    }
    if (target->connect) {
        return aim_tunnel(target, snapshot, request);
    }
    if (!is_path(request)) {
        return aim_by_url(target, snapshot, listener, request);
    }
    target->path = request->target;
    if (!listener->upstream) {
        struct problem problem = problem_bad_request("a forward proxy needs a whole URL");
        problem.advice = "Name it in http_proxy, or give this listener an upstream.";
        return problem;
    }
    target->authority = head_value(request, FIELD_HOST);
    return aim_mapped(target, snapshot, listener, request);
}

void target_fini(struct target *target)
{
    if (!target->upstream->listed) {
        upstream_unpin(target->upstream);
    }
}

static int merit_of(const struct target *target, unsigned index)
{
    bool untried = !(target->tried >> index & 1);
    bool avoided = loop_now_us() < atomic_load(&target->replicas[index].avoid_until_us);
    return 1 + 2 * untried + !avoided;
}

struct endpoint *target_choose(struct target *target, uint64_t *dialed)
{
    unsigned best = 0;
    int best_merit = 0;
    for (unsigned i = 0; i < target->replica_count; i++) {
        unsigned index = (target->first_replica + i) % target->replica_count;
        int merit = target->replicas ? merit_of(target, index) : 1;
        if (merit > best_merit && !(*dialed >> index & 1)) {
            best = index;
            best_merit = merit;
        }
    }
    if (best_merit == 0) {
        return NULL;
    }
    *dialed |= UINT64_C(1) << best;
    target->tried |= UINT64_C(1) << best;
    /* Once all have been tried, they go on taking turns. */
    target->first_replica = (uint8_t)((best + 1) % target->replica_count);
    return target->replicas ? &target->replicas[best] : &target->unlisted;
}

void target_avoid(struct endpoint *endpoint)
{
    atomic_store(&endpoint->avoid_until_us, loop_now_us() + AVOID_US);
}
