/* The settings that decide what happens to a request. Plain data; config/ fills it in. */
#pragma once

#include "base/str.h"
#include "base/time.h"
#include "http/head.h"

/* The value of a setting that retryd works out for itself. */
#define AUTO (-1)

/* One bit for each status. The bits below 100 stand for outcomes that have none. */
struct outcome_set {
    uint64_t words[10];
};

enum {
    OUTCOME_CONNECT_FAILURE = 1,
    OUTCOME_RESET,
    OUTCOME_TIMEOUT,
    OUTCOME_GRPC = 16, /* plus a gRPC status code */
    OUTCOME_LIMIT = 600,
};

static inline bool outcome_set_has(const struct outcome_set *set, int outcome)
{
    return outcome < OUTCOME_LIMIT && (set->words[outcome / 64] >> (outcome % 64) & 1) != 0;
}

static inline void outcome_set_add(struct outcome_set *set, int outcome)
{
    set->words[outcome / 64] |= UINT64_C(1) << (outcome % 64);
}

struct name_list {
    struct str *items;
    size_t count;
};

static inline bool name_list_has(const struct name_list *list, struct str name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (str_equal(list->items[i], name)) {
            return true;
        }
    }
    return false;
}

enum rule_action {
    RULE_STOP,
    RULE_RETRY,
    RULE_UNPROCESSED,
};

/* A test that is an empty list passes. Of a list of texts, any one will do. */
struct rule {
    struct outcome_set status;
    bool any_status;
    enum rule_action then;
    struct field_list header;
    struct name_list body, after;
    struct name_list methods, path_suffix, query;
    int64_t wait_us;
};

enum {
    MAX_RULES = 200 /* of the user's, so that with a profile's an index fits in a byte */
};

struct rule_list {
    struct rule *items;
    size_t count;
};

enum key_mode {
    KEY_IGNORE,
    KEY_HONOR,
    KEY_GENERATE,
    KEY_ENFORCE,
};

struct retry_settings {
    int max_retries;
    struct outcome_set conditions;
    struct name_list methods; /* upper case */
    bool safe;
    struct name_list safe_suffixes;
    enum key_mode idempotency_key;
    int64_t keep_results_us;
    struct str attempt_header;
    struct rule_list rules, profile_rules;
    struct outcome_set unprocessed_statuses;
    int64_t max_retry_after_us;
    int64_t restart_grace_us;
    int64_t max_body;
    int64_t hold_response;
    int64_t hold_head_us;
    int64_t hold_unsized_us;
    bool resume;
};

enum strategy {
    STRATEGY_FIXED,
    STRATEGY_LINEAR,
    STRATEGY_EXPONENTIAL,
};

enum jitter {
    JITTER_NONE,
    JITTER_FULL,
    JITTER_EQUAL,
    JITTER_DECORRELATED,
};

struct backoff_settings {
    enum strategy strategy;
    enum jitter jitter;
    int64_t base_us;
    int64_t throttled_base_us;
    double multiplier;
    int64_t max_us;
};

/* A timeout that is turned off is NEVER_US. */
struct timeout_settings {
    int64_t connect_us;
    int64_t attempt_us; /* or AUTO */
    int64_t total_us;
    int64_t idle_us;
    int64_t pool_idle_us; /* 0: connections are not kept */
    bool propagate;
};

struct budget_settings {
    bool enabled;
    double ratio; /* or AUTO */
    double min_per_second;
    int burst;
    bool refund;
};

struct breaker_settings {
    bool enabled;
    int consecutive_failures;
    double failure_ratio;
    int min_requests;
    int64_t window_us;
    int64_t open_us;     /* or AUTO */
    int64_t max_open_us; /* or AUTO */
    int probes;
};

struct throttle_settings {
    bool enabled;
    bool hold;
    double k;
    int64_t window_us;
};

/* With `auto`, a read is hedged no sooner than the first, or the second on a route never seen. */
#define HEDGE_AUTO_LEAST_US (10 * SECOND_US)
#define HEDGE_AUTO_FIRST_US (60 * SECOND_US)

/* Off when both are 0. */
struct hedge_settings {
    int64_t after_us;  /* or AUTO */
    double percentile; /* 0.95 for p95 */
};

struct limit_settings {
    int max_concurrent; /* or AUTO */
    int max_waiting;
};

/* At most one of `status`, `delay_us` and `reset` is set. With none, there are no faults. */
struct fault_settings {
    double share;
    int64_t delay_us;
    int status;
    bool reset;
};

static inline bool faults_are_on(const struct fault_settings *faults)
{
    return (faults->status != 0 || faults->delay_us > 0 || faults->reset) && faults->share > 0;
}

enum outbox_mode {
    OUTBOX_OFF,
    OUTBOX_ON_REQUEST,
    OUTBOX_ALWAYS,
};

struct outbox_settings {
    enum outbox_mode mode;
    int64_t base_us;
    int64_t max_us;
    int64_t give_up_after_us; /* or NEVER_US */
    int64_t disable_after_us; /* or NEVER_US */
    int64_t keep_us;
    struct name_list secrets; /* each in padded base64, less its whsec_: never to be shown */
};

/* The part that belongs to an upstream as a whole, which a route cannot change. */
struct protection_settings {
    struct budget_settings budget;
    struct breaker_settings breaker;
    struct throttle_settings throttle;
    struct limit_settings limits;
};

enum profile {
    PROFILE_AUTO,
    PROFILE_NONE,
    PROFILE_OPENAI,
    PROFILE_ANTHROPIC,
    PROFILE_STRIPE,
    PROFILE_AWS,
    PROFILE_GITHUB,
    PROFILE_GIT,
    PROFILE_COUNT,
};

/* Whose form retryd's own error replies take. */
enum error_form {
    ERRORS_PROBLEM,
    ERRORS_OPENAI,
    ERRORS_ANTHROPIC,
    ERRORS_STRIPE,
    ERRORS_AWS,
    ERRORS_GITHUB,
};

struct policy {
    enum profile profile;
    enum error_form errors;
    uint64_t written; /* one bit for each key that the user wrote, which a profile leaves alone */
    struct retry_settings retry;
    struct backoff_settings backoff;
    struct timeout_settings timeouts;
    struct hedge_settings hedge;
    struct fault_settings faults;
    struct outbox_settings outbox;
    struct protection_settings protection;
};

/* NEVER_US when nothing but the deadline cuts an attempt. */
static inline int64_t attempt_timeout_us(const struct timeout_settings *timeouts)
{
    return timeouts->attempt_us == AUTO ? NEVER_US : timeouts->attempt_us;
}
