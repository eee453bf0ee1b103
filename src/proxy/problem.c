/* The status, error type and words for each way in which a request can go unanswered. */
#include "proxy/problem.h"

static const struct problem refusals[] = {
    [REFUSAL_MALFORMED] = {400, STOP_NONE, "http_request_error", "the request is malformed", NULL},
    [REFUSAL_HEAD_TOO_LARGE] = {431, STOP_NONE, "http_request_error",
                                "the request's head is too large", "See process.max_head."},
    [REFUSAL_HEAD_TIMEOUT] = {408, STOP_NONE, "http_request_error",
                              "the request's head took too long",
                              "See process.client_head_timeout."},
    [REFUSAL_VERSION] = {505, STOP_NONE, "http_request_error",
                         "a request line must name HTTP/1.0 or HTTP/1.1", NULL},
    [REFUSAL_CLIENT_DENIED] = {403, STOP_NONE, "http_request_denied",
                               "this client's address is not allowed",
                               "See the listener's allow_clients."},
    [REFUSAL_CONNECTION_LIMIT] = {503, STOP_OVERLOADED, "connection_limit_reached",
                                  "there are too many connections", "See process.max_connections."},
    [REFUSAL_SHORTAGE] = {503, STOP_OVERLOADED, "proxy_internal_error",
                          "out of descriptors or memory",
                          "See the process's limits, such as LimitNOFILE."},
};

static const struct problem failures[] = {
    [FAILURE_NONE] = {502, STOP_NONE, "destination_unavailable", "the next attempt could not start",
                      NULL},
    [FAILURE_DNS] = {502, STOP_NONE, "dns_error", "the name did not resolve", NULL},
    [FAILURE_REFUSED] = {502, STOP_NONE, "connection_refused", "the connection was refused", NULL},
    [FAILURE_UNREACHABLE] = {502, STOP_NONE, "destination_ip_unroutable",
                             "the address could not be reached", NULL},
    [FAILURE_CONNECT_TIMEOUT] = {504, STOP_NONE, "connection_timeout",
                                 "no connection was made within timeouts.connect", NULL},
    [FAILURE_HANDSHAKE] = {502, STOP_NONE, "tls_protocol_error", "the TLS handshake failed", NULL},
    [FAILURE_RESET] = {502, STOP_NONE, "connection_terminated", "the connection was reset", NULL},
    [FAILURE_MALFORMED] = {502, STOP_NONE, "http_protocol_error", "the response is malformed",
                           NULL},
    [FAILURE_TIMEOUT] = {504, STOP_NONE, "http_response_timeout",
                         "no response came within timeouts.attempt", NULL},
    [FAILURE_CERTIFICATE] = {502, STOP_NONE, "tls_certificate_error", "a certificate was refused",
                             "See the upstream's tls.ca_file, tls.server_name and tls.cert_file."},
    [FAILURE_PARENT] = {502, STOP_NONE, "http_request_denied", "the parent proxy refused",
                        "See the login in parent.url, and that proxy's own rules."},
    [FAILURE_DENIED] = {403, STOP_NONE, "destination_ip_prohibited", "the destination is denied",
                        "List it under upstreams, change forward.deny, or put it in no_proxy."},
    [FAILURE_SHORTAGE] = {503, STOP_NONE, "proxy_internal_error", "out of descriptors or memory",
                          NULL},
};

struct problem problem_bad_request(const char *cause)
{
    return problem_of_refusal(REFUSAL_MALFORMED, cause);
}

struct problem problem_denied(const char *cause, const char *advice)
{
    return (struct problem){403, STOP_NONE, "http_request_denied", cause, advice};
}

struct problem problem_misdirected(void)
{
    return (struct problem){421, STOP_NONE, "http_request_denied",
                            "this upstream's credentials go only with the Host of the CONNECT",
                            NULL};
}

struct problem problem_overloaded(const char *cause, const char *advice)
{
    return (struct problem){503, STOP_OVERLOADED, "proxy_internal_error", cause, advice};
}

struct problem problem_of_body(const struct stream *client, bool failed)
{
    if (!failed) {
        return (struct problem){408, STOP_NONE, "http_request_error",
                                "the request's body stopped coming", "See timeouts.idle."};
    }
    bool shortage = client->failure == FAILURE_SHORTAGE;
    return problem_of_refusal(shortage ? REFUSAL_SHORTAGE : REFUSAL_MALFORMED, client->cause);
}

struct problem problem_unstored(const char *cause)
{
    return (struct problem){503, STOP_NONE, "proxy_internal_error", cause,
                            "The request was not sent. See store.max_size, and the log."};
}

struct problem problem_key_reused(void)
{
    return (struct problem){422, STOP_NONE, "http_request_error",
                            "this Idempotency-Key was used for a different request",
                            "Give each request a key of its own."};
}

struct problem problem_two_keys(void)
{
    return problem_bad_request("the request has more than one Idempotency-Key");
}

struct problem problem_held(void)
{
    return (struct problem){429, STOP_THROTTLED, "http_request_denied",
                            "the upstream's rate limit lasts longer than this request can wait",
                            stop_advice(STOP_THROTTLED)};
}

struct problem problem_of_refusal(enum refusal refusal, const char *cause)
{
    struct problem problem = refusals[refusal];
    problem.cause = cause ? cause : problem.cause;
    return problem;
}

struct problem problem_of_stop(enum stop stop, enum failure failure, const char *cause, bool fresh)
{
    struct problem problem = failures[failure];
    problem.stop = stop;
    problem.cause = cause ? cause : problem.cause;
    if (stop != STOP_NONE || !problem.advice) {
        problem.advice = stop_advice(stop);
    }
    if (failure == FAILURE_TIMEOUT && (stop == STOP_DEADLINE || stop == STOP_CLIENT_LEFT) &&
        !cause) {
        problem.cause = "no response came in time";
    }
    if ((stop == STOP_BREAKER_OPEN && !fresh) || stop == STOP_THROTTLED ||
        stop == STOP_OVERLOADED) {
        problem.status = 503;
    }
    return problem;
}
