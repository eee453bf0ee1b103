/* What gRPC adds to HTTP: its statuses, its deadline, and its word on retries. */
#pragma once

#include "http/head.h"

enum grpc_code {
    GRPC_NO_CODE = -1,
    GRPC_OK,
    GRPC_CANCELLED,
    GRPC_UNKNOWN,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL,
    GRPC_UNAVAILABLE,
    GRPC_DATA_LOSS,
    GRPC_UNAUTHENTICATED,
    GRPC_CODE_COUNT,
};

enum {
    GRPC_TIMEOUT_SIZE = STR_COUNT_SIZE + 1
};

/* Of a request or a response. gRPC-Web is not gRPC: its status is in the body. */
bool head_is_grpc(const struct head *head);

/* The code in a head or in trailers, which may be NULL. One that cannot be read is GRPC_UNKNOWN. */
enum grpc_code grpc_code_of(const struct head *fields);

/* As `conditions` spells it: "grpc-unavailable". */
const char *grpc_code_name(enum grpc_code code);

/* As logs and metrics spell it: "unavailable". */
const char *grpc_code_label(enum grpc_code code);

/* What a client makes of a response whose HTTP status is not 200. */
enum grpc_code grpc_code_of_http(int status);

/* NEVER_US when the request has no grpc-timeout that can be read. */
int64_t grpc_timeout_us(const struct head *request);
struct str grpc_format_timeout(int64_t timeout_us, char space[GRPC_TIMEOUT_SIZE]);

/* The wait that grpc-retry-pushback-ms names: 0 without one, and negative to forbid a retry. */
int64_t grpc_pushback_us(const struct head *fields);
