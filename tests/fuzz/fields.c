/*
 * Fuzzes what reads a head's fields after the head is parsed: gRPC's, credentials, the keys of a
 * route and a caller, Location, the validators of a download, and the form of an error reply.
 */
#include "fuzz.h"

#include "../unit/http/message.h"
#include "base/time.h"
#include "http/credentials.h"
#include "http/grpc.h"
#include "http/location.h"
#include "http/range.h"
#include "http/traffic_key.h"
#include "proxy/error_body.h"

static void check_grpc(struct head *head)
{
    enum grpc_code code = grpc_code_of(head);
    FUZZ_REQUIRE(code == GRPC_NO_CODE || grpc_code_label(code)[0] != '\0');
    FUZZ_REQUIRE(grpc_pushback_us(head) <= NEVER_US);
    FUZZ_REQUIRE(!head_is_grpc(head) || head_has(head, FIELD_CONTENT_TYPE));

    int64_t timeout_us = grpc_timeout_us(head);
    FUZZ_REQUIRE(timeout_us >= 0 && timeout_us <= NEVER_US);
    if (timeout_us > 0 && timeout_us < NEVER_US) {
        /* The next hop gets no more time than there is, and hardly less. */
        char space[GRPC_TIMEOUT_SIZE];
        struct field own = head->fields[0];
        head->fields[0] = field_make(FIELD_GRPC_TIMEOUT, grpc_format_timeout(timeout_us, space));
        int64_t passed_us = grpc_timeout_us(head);
        FUZZ_REQUIRE(passed_us <= timeout_us && passed_us >= timeout_us - timeout_us / 1000);
        head->fields[0] = own;
    }
}

static void check_request(struct head *request)
{
    struct error_body body;
    struct problem problem = {.status = 503, .error = "connection_refused"};
    error_body_write(&body, ERRORS_AWS, &problem, "Service Unavailable", request);
    FUZZ_REQUIRE(body.length > 0 && body.length <= sizeof body.text);

    struct str query = request->target;
    struct str path = str_cut(&query, '?');
    FUZZ_REQUIRE(traffic_path_key(request->target) == traffic_path_key(path));
    FUZZ_REQUIRE(!credentials_in_query(request->target) || query.len > 0);

    struct str parts[CALLER_PARTS];
    FUZZ_REQUIRE(traffic_caller_parts(request, parts) == (traffic_caller_key(request) != 0));
    credentials_remove(request);
    FUZZ_REQUIRE(traffic_caller_key(request) == 0 && !head_has(request, FIELD_COOKIE));
}

static void check_response(const struct head *response)
{
    struct url upstream;
    struct str rest;
    fuzz_report(url_parse(&upstream, STR("https://a.test/v1/")));
    if (location_rewrite(head_value(response, FIELD_LOCATION), &upstream, &rest) && rest.len > 0) {
        /* No client may take it for another host. */
        FUZZ_REQUIRE(strchr("/?#", rest.ptr[0]) && !str_starts_with(rest, STR("//")));
        FUZZ_REQUIRE(!str_starts_with(rest, STR("/\\")) && !str_starts_with(rest, STR("/\t")));
    }
    FUZZ_REQUIRE(!str_starts_with(range_validator(response), STR("W/")));
}

static void check_resumption(const struct head *first, struct str rest)
{
    struct message next = message_read(MESSAGE_RESPONSE, rest, NULL);
    if (next.verdict == H1_COMPLETE && range_continues(first, 1, next.head)) {
        FUZZ_REQUIRE(next.head->status == 206 && !range_continues(first, 2, next.head));
    }
    message_fini(&next);
}

/* The input is a request, or a response and then the answer to its resumption. */
void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    bool is_response = str_starts_with(input, STR("HTTP/"));
    struct message message =
        message_read(is_response ? MESSAGE_RESPONSE : MESSAGE_REQUEST, input, NULL);
    if (message.verdict == H1_COMPLETE) {
        check_grpc(message.head);
        if (is_response) {
            check_response(message.head);
            check_resumption(message.head, str_skip(input, message.length));
        } else {
            check_request(message.head);
        }
    }
    message_fini(&message);
}
