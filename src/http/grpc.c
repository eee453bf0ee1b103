/* Reads and writes gRPC's fields, as its "gRPC over HTTP2" and its retry design define them. */
#include "http/grpc.h"

#include "base/time.h"

/* A timeout has at most eight digits. */
#define TIMEOUT_LIMIT INT64_C(100000000)

static const struct {
    char letter;
    int64_t us;
} units[] = {{'u', 1},
             {'m', MILLISECOND_US},
             {'S', SECOND_US},
             {'M', 60 * SECOND_US},
             {'H', 3600 * SECOND_US}};

bool head_is_grpc(const struct head *head)
{
    struct str name = STR("application/grpc");
    struct str type = head_value(head, FIELD_CONTENT_TYPE);
    return str_starts_with_nocase(type, name) &&
           (type.len == name.len || type.ptr[name.len] == '+' || type.ptr[name.len] == ';');
}

enum grpc_code grpc_code_of(const struct head *fields)
{
    int64_t code = 0;
    if (!fields || !head_has(fields, FIELD_GRPC_STATUS)) {
        return GRPC_NO_CODE;
    }
    bool known =
        str_to_count(head_value(fields, FIELD_GRPC_STATUS), &code) && code < GRPC_CODE_COUNT;
    return known ? (enum grpc_code)code : GRPC_UNKNOWN;
}

const char *grpc_code_name(enum grpc_code code)
{
    static const char *const names[GRPC_CODE_COUNT] = {
        "grpc-ok",
        "grpc-cancelled",
        "grpc-unknown",
        "grpc-invalid-argument",
        "grpc-deadline-exceeded",
        "grpc-not-found",
        "grpc-already-exists",
        "grpc-permission-denied",
        "grpc-resource-exhausted",
        "grpc-failed-precondition",
        "grpc-aborted",
        "grpc-out-of-range",
        "grpc-unimplemented",
        "grpc-internal",
        "grpc-unavailable",
        "grpc-data-loss",
        "grpc-unauthenticated",
    };
    return names[code];
}

const char *grpc_code_label(enum grpc_code code)
{
    return grpc_code_name(code) + strlen("grpc-");
}

enum grpc_code grpc_code_of_http(int status)
{
    switch (status) {
    case 400:
        return GRPC_INTERNAL;
    case 401:
        return GRPC_UNAUTHENTICATED;
    case 403:
        return GRPC_PERMISSION_DENIED;
    case 404:
        return GRPC_UNIMPLEMENTED;
    case 429:
    case 502:
    case 503:
    case 504:
        return GRPC_UNAVAILABLE;
    default:
        return GRPC_UNKNOWN;
    }
}

int64_t grpc_timeout_us(const struct head *request)
{
    struct str value = head_value(request, FIELD_GRPC_TIMEOUT);
    int64_t count = 0;
    if (value.len < 2 || !str_to_count((struct str){value.ptr, value.len - 1}, &count) ||
        count >= TIMEOUT_LIMIT) {
        return NEVER_US;
    }
    char letter = value.ptr[value.len - 1];
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (units[i].letter == letter) {
            return count * units[i].us;
        }
    }
    return letter == 'n' ? count / 1000 : NEVER_US;
}

struct str grpc_format_timeout(int64_t timeout_us, char space[GRPC_TIMEOUT_SIZE])
{
    size_t unit = 0;
    while (timeout_us / units[unit].us >= TIMEOUT_LIMIT && unit + 1 < COUNT_OF(units)) {
        unit++;
    }
    struct str text = str_from_count((uint64_t)time_max(timeout_us / units[unit].us, 1), space);
    space[STR_COUNT_SIZE] = units[unit].letter;
    text.len++;
    return text;
}

int64_t grpc_pushback_us(const struct head *fields)
{
    int64_t wait_ms = 0;
    if (!fields || !head_has(fields, FIELD_GRPC_RETRY_PUSHBACK_MS)) {
        return 0;
    }
    if (!str_to_count(head_value(fields, FIELD_GRPC_RETRY_PUSHBACK_MS), &wait_ms)) {
        return -1;
    }
    /* A pushback of 0 still names a wait: the shortest. */
    return time_max(time_min(wait_ms, NEVER_US / MILLISECOND_US) * MILLISECOND_US, 1);
}
