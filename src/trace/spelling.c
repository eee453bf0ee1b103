/* The names of kinds and failures, and a peer's text made fit for JSON and for a terminal. */
#include "trace/spelling.h"

#include "observe/escape.h"

#include <time.h>

json_t *spell_text(struct str text)
{
    char space[2 * TIMELINE_MAX_TEXT];
    struct str safe = escape_bytes(text, space, sizeof space);
    return json_stringn_nocheck(safe.ptr, safe.len);
}

const char *spell_kind(enum attempt_kind kind)
{
    static const char *const names[] = {
        [KIND_FIRST] = "first",       [KIND_RETRY] = "retry",   [KIND_HEDGE] = "hedge",
        [KIND_RESEND] = "resend",     [KIND_REDIAL] = "redial", [KIND_RESUME] = "resume",
        [KIND_FALLBACK] = "fallback",
    };
    return names[kind];
}

const char *spell_failure(enum failure failure)
{
    static const char *const names[] = {
        [FAILURE_NONE] = "",
        [FAILURE_DNS] = "dns",
        [FAILURE_REFUSED] = "refused",
        [FAILURE_UNREACHABLE] = "unreachable",
        [FAILURE_CONNECT_TIMEOUT] = "connect-timeout",
        [FAILURE_HANDSHAKE] = "handshake",
        [FAILURE_RESET] = "reset",
        [FAILURE_MALFORMED] = "malformed",
        [FAILURE_TIMEOUT] = "timeout",
        [FAILURE_CERTIFICATE] = "certificate",
        [FAILURE_PARENT] = "parent",
        [FAILURE_DENIED] = "denied",
        [FAILURE_SHORTAGE] = "shortage",
    };
    return names[failure];
}

bool spell_peer(const struct timeline_attempt *attempt, struct address *peer)
{
    *peer = (struct address){.v6 = attempt->peer, .length = sizeof attempt->peer};
    return attempt->peer.sin6_family != AF_UNSPEC;
}

/* The loop's own clocks are too coarse to place a span among those of other programs. */
int64_t spell_epoch_offset_us(void)
{
    return clock_read_us(CLOCK_REALTIME) - clock_read_us(CLOCK_MONOTONIC);
}
