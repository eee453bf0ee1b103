/* The order of causes, and the words for each. */
#include "observe/causes.h"

#include "policy/classify.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *name, *text;
} failures[] = {
    [FAILURE_NONE] = {"unknown", "Attempts fail"},
    [FAILURE_DNS] = {"dns", "Its name does not resolve"},
    [FAILURE_REFUSED] = {"refused", "It refuses connections"},
    [FAILURE_UNREACHABLE] = {"unreachable", "Its address cannot be reached"},
    [FAILURE_CONNECT_TIMEOUT] = {"connect-timeout", "Connecting to it times out"},
    [FAILURE_HANDSHAKE] = {"handshake", "The TLS handshake fails"},
    [FAILURE_RESET] = {"reset", "It drops connections without an answer"},
    [FAILURE_MALFORMED] = {"malformed", "Its responses are malformed"},
    [FAILURE_TIMEOUT] = {"timeout", "It does not answer in time"},
    [FAILURE_CERTIFICATE] = {"certificate", "A certificate is refused"},
    [FAILURE_PARENT] = {"parent", "The parent proxy refuses"},
    [FAILURE_DENIED] = {"denied", "Its address is in forward.deny, so clients get 403"},
    [FAILURE_SHORTAGE] = {"shortage", "retryd is out of descriptors or memory"},
};

/* Causes that were last seen this close together are going on side by side. */
#define TOGETHER_US (2 * SECOND_US)

/* False for one that only follows from trouble, as the refusals of an open breaker do. */
static bool cause_explains(const struct cause *cause)
{
    return cause->count > 0 && (cause->kind != CAUSE_UNSENT || cause->code == STOP_OVERLOADED ||
                                cause->code == STOP_THROTTLED);
}

/* An open breaker refuses a hundred requests for each probe that shows why it is open. */
static uint64_t weight(const struct cause *cause)
{
    return (uint64_t)cause_explains(cause) << 32 | cause->count;
}

void causes_add(struct causes *causes, struct cause cause)
{
    struct cause *least = causes->items;
    for (struct cause *item = causes->items; item < causes->items + CAUSES_KEPT; item++) {
        if (item->count > 0 && item->kind == cause.kind && item->code == cause.code) {
            item->count += cause.count;
            item->detail = cause.detail;
            item->last_us = time_max(item->last_us, cause.last_us);
            return;
        }
        least = weight(item) < weight(least) ? item : least;
    }
    if (cause_explains(&cause) || !cause_explains(least)) {
        *least = cause;
    }
}

void causes_merge(struct causes *sum, const struct causes *part)
{
    for (size_t i = 0; i < CAUSES_KEPT; i++) {
        if (part->items[i].count > 0) {
            causes_add(sum, part->items[i]);
        }
    }
}

struct cause causes_latest(const struct causes *causes)
{
    int64_t latest_us = 0;
    for (const struct cause *item = causes->items; item < causes->items + CAUSES_KEPT; item++) {
        latest_us = cause_explains(item) ? time_max(latest_us, item->last_us) : latest_us;
    }
    struct cause chief = {0};
    for (const struct cause *item = causes->items; item < causes->items + CAUSES_KEPT; item++) {
        if (cause_explains(item) && item->last_us >= latest_us - TOGETHER_US &&
            item->count > chief.count) {
            chief = *item;
        }
    }
    return chief;
}

static int compare(const void *left, const void *right)
{
    return (weight(left) < weight(right)) - (weight(left) > weight(right));
}

size_t causes_sort(struct causes *causes)
{
    qsort(causes->items, CAUSES_KEPT, sizeof(struct cause), compare);
    size_t count = 0;
    while (count < CAUSES_KEPT && causes->items[count].count > 0) {
        count++;
    }
    return count;
}

const char *cause_name(const struct cause *cause, char space[CAUSE_NAME_SIZE])
{
    switch (cause->kind) {
    case CAUSE_ANSWER:
        return outcome_name(cause->code, space);
    case CAUSE_FAILURE:
        return failures[cause->code].name;
    case CAUSE_CUT:
        return "cut";
    case CAUSE_SILENCE:
        return "no-answer";
    default:
        return stop_name(cause->code);
    }
}

static const char *unsent_text(enum stop stop)
{
    switch (stop) {
    case STOP_BREAKER_OPEN:
        return "The breaker refuses requests";
    case STOP_THROTTLED:
        return "Requests are refused for its rate limit";
    case STOP_OVERLOADED:
        return "Requests are refused as overloaded";
    default:
        return "Requests wait so long that they end unsent";
    }
}

static const char *phrase_of(const struct cause *cause)
{
    switch (cause->kind) {
    case CAUSE_FAILURE:
        return failures[cause->code].text;
    case CAUSE_CUT:
        return cause->code == FAILURE_TIMEOUT ? "Its responses stall, and are cut"
                                              : "It cuts responses short";
    case CAUSE_SILENCE:
        return "Clients give up waiting for its answer";
    default:
        return unsent_text(cause->code);
    }
}

const char *cause_text(const struct cause *cause, char space[CAUSE_TEXT_SIZE])
{
    char name[CAUSE_NAME_SIZE];
    char answer[2 * CAUSE_NAME_SIZE];
    if (cause->kind == CAUSE_ANSWER) {
        snprintf(answer, sizeof(answer), "It answers %s%s", cause_name(cause, name),
                 cause->code / 100 == 2 ? " with an error inside" : "");
    }
    snprintf(space, CAUSE_TEXT_SIZE, "%s%s%s.",
             cause->kind == CAUSE_ANSWER ? answer : phrase_of(cause),
             cause->detail != NULL ? ": " : "", cause->detail != NULL ? cause->detail : "");
    return space;
}
