/* Reduces a request, and the end of an attempt, to the facts that policy decides on. */
#include "policy/classify.h"

#include "base/hash.h"
#include "http/retry_after.h"
#include "http/traffic_key.h"
#include "policy/rule.h"

#include <stdio.h>

#define PRECONDITIONS                                             \
    (FIELD_BIT(FIELD_IF_MATCH) | FIELD_BIT(FIELD_IF_NONE_MATCH) | \
     FIELD_BIT(FIELD_IF_UNMODIFIED_SINCE))
#define ADVICE_FIELDS (FIELD_BIT(FIELD_X_SHOULD_RETRY) | FIELD_BIT(FIELD_STRIPE_SHOULD_RETRY))
#define WAIT_FIELDS (FIELD_BIT(FIELD_RETRY_AFTER) | FIELD_BIT(FIELD_RETRY_AFTER_MS))

static bool is_read(struct str method)
{
    return str_equal(method, STR("GET")) || str_equal(method, STR("HEAD")) ||
           str_equal(method, STR("OPTIONS")) || str_equal(method, STR("TRACE")) ||
           str_equal(method, STR("QUERY"));
}

/* The two methods of most traffic are spared a full hash. */
static uint64_t route_key(uint64_t resource, struct str method)
{
    if (str_equal(method, STR("GET"))) {
        return resource;
    }
    return str_equal(method, STR("POST")) ? ~resource : hash_bytes(resource, method);
}

static int64_t asked_timeout_us(const struct head *request)
{
    const int64_t longest_ms = NEVER_US / 2 / MILLISECOND_US;
    int64_t timeout_ms = 0;
    if (!head_has(request, FIELD_RETRYD_TIMEOUT_MS)) {
        return NEVER_US;
    }
    /* A client that works out its time left often has a fraction, which is dropped. */
    struct str value = head_value(request, FIELD_RETRYD_TIMEOUT_MS);
    if (!str_to_count(str_cut(&value, '.'), &timeout_ms)) {
        return NEVER_US;
    }
    return time_min(timeout_ms, longest_ms) * MILLISECOND_US;
}

/* AWS's SDKs, for one, send "attempt=2; max=3". */
static bool is_client_retry(const struct head *request, struct str name)
{
    for (size_t i = 0; name.len > 0 && i < request->field_count; i++) {
        struct str rest = request->fields[i].value;
        while (rest.len > 0 && str_equal_nocase(request->fields[i].name, name)) {
            struct str pair = str_trim(str_cut(&rest, ';'));
            int64_t attempt = 0;
            if (str_equal(str_cut(&pair, '='), STR("attempt")) && str_to_count(pair, &attempt)) {
                return attempt > 1;
            }
        }
    }
    return false;
}

/* A failure has no response to test, so its rule is known from the start. */
static void find_failure_rules(struct request_facts *facts, const struct retry_settings *settings,
                               struct str method, struct str target)
{
    for (int outcome = OUTCOME_CONNECT_FAILURE; outcome <= OUTCOME_TIMEOUT; outcome++) {
        struct rule_subject subject = {method, target, outcome, .body_is_final = true};
        size_t index = 0;
        if (rules_find(settings, &subject, &index) == RULE_MATCHED) {
            facts->failure_rules[outcome - 1] = (uint8_t)(index + 1);
        }
    }
}

struct request_facts classify_request(const struct retry_settings *settings,
                                      const struct head *request, uint64_t route, struct str path)
{
    bool connect = str_equal(request->method, STR("CONNECT"));
    uint64_t resource = hash_combine(route, traffic_path_key(path));
    uint64_t caller = traffic_caller_key(request);
    struct request_facts facts = {
        .timeout_us = asked_timeout_us(request),
        .route = route_key(resource, request->method) | 1,
        .caller = caller,
        .quota = hash_combine(resource, caller),
        .single_use = head_has(request, FIELD_DPOP),
        .listed_method = name_list_has(&settings->methods, request->method),
        .grpc = head_is_grpc(request),
        .client_retry = is_client_retry(request, settings->attempt_header),
        .write = !is_read(request->method),
        .conditional = (request->present & PRECONDITIONS) != 0,
        .tunnel = connect || request->upgrade,
    };
    facts.safe = settings->safe || (str_equal(request->method, STR("POST")) &&
                                    path_has_suffix(path, &settings->safe_suffixes));
    if (rules_count(settings) > 0) {
        find_failure_rules(&facts, settings, request->method, path);
    }
    if (head_has(request, FIELD_IDEMPOTENCY_KEY)) {
        /* No upstream can tell repeats apart by an empty key. */
        facts.keyed = settings->idempotency_key != KEY_IGNORE &&
                      settings->idempotency_key != KEY_ENFORCE &&
                      head_value(request, FIELD_IDEMPOTENCY_KEY).len > 0;
    } else if (settings->idempotency_key == KEY_GENERATE && !facts.listed_method && !connect) {
        facts.keyed = facts.needs_key = true;
    }
    return facts;
}

void request_facts_enforce(struct request_facts *facts)
{
    facts->enforced = facts->write = true;
    facts->keyed = facts->needs_key = facts->safe = facts->listed_method = false;
}

void request_facts_background(struct request_facts *facts)
{
    facts->background = facts->safe = true;
    facts->route = 0;
}

bool request_is_repeatable(const struct request_facts *facts)
{
    return !facts->single_use && (facts->keyed || facts->safe ||
                                  (facts->listed_method && !(facts->write && facts->conditional)));
}

bool request_is_hedgeable(const struct request_facts *facts, const struct policy *policy)
{
    const struct hedge_settings *hedge = &policy->hedge;
    bool on = hedge->after_us > 0 || hedge->percentile > 0;
    if (hedge->after_us == AUTO) {
        on = policy->timeouts.attempt_us == AUTO && policy->retry.max_retries > 0 && !facts->write;
    }
    return on && !facts->tunnel && !facts->background && request_is_repeatable(facts);
}

static bool advises(const struct head *response, struct str word)
{
    return head_lists(response, FIELD_X_SHOULD_RETRY, word) ||
           head_lists(response, FIELD_STRIPE_SHOULD_RETRY, word);
}

static enum advice read_advice(const struct head *response)
{
    if (advises(response, STR("false"))) {
        return ADVICE_STOP;
    }
    return advises(response, STR("true")) ? ADVICE_RETRY : ADVICE_NONE;
}

struct result classify_response(const struct head *response, bool reused, int64_t wall_us)
{
    bool may_name_wait = response->status >= 400 || (response->present & WAIT_FIELDS) != 0;
    return (struct result){
        .status = response->status,
        .advice = (response->present & ADVICE_FIELDS) != 0 ? read_advice(response) : ADVICE_NONE,
        .retry_after_us = may_name_wait ? retry_after_us(response, wall_us) : 0,
        .sent = true,
        .stale = reused && response->status == 408,
    };
}

void result_add_grpc(struct result *result, const struct head *fields, bool timed,
                     const struct retry_settings *settings)
{
    enum grpc_code code = grpc_code_of(fields);
    code = code == GRPC_NO_CODE ? GRPC_UNKNOWN : code;
    result->grpc = (uint8_t)(1 + code);
    result->moot = code == GRPC_CANCELLED || (code == GRPC_DEADLINE_EXCEEDED && timed);
    /*
     * A server that shuts down cancels the calls that it has accepted. This is a built-in rule, and
     * not another name for UNAVAILABLE, so that nothing which makes that status safe applies to it.
     */
    result->ruled = code == GRPC_CANCELLED &&
                    outcome_set_has(&settings->conditions, OUTCOME_GRPC + GRPC_UNAVAILABLE);
    int64_t pushback_us = grpc_pushback_us(fields);
    if (pushback_us < 0) {
        result->advice = ADVICE_STOP;
    } else if (pushback_us > 0) {
        result->retry_after_us = pushback_us;
        result->advice = result_is_in(result, &settings->conditions) ? ADVICE_RETRY : ADVICE_NONE;
    }
}

void result_apply_rule(struct result *result, const struct rule *rule)
{
    result->ruled = true;
    result->ruled_final = rule->then == RULE_STOP;
    if (result->ruled_final) {
        result->advice = ADVICE_STOP;
    } else if (rule->then == RULE_UNPROCESSED && result->advice != ADVICE_STOP) {
        result->advice = ADVICE_RETRY;
        result->limited = rule->wait_us > 0;
    }
    if (result->retry_after_us == 0) {
        result->retry_after_us = rule->wait_us;
    }
}

void result_heed(struct result *result, const struct result *lost)
{
    if (lost->advice == ADVICE_STOP) {
        result->advice = ADVICE_STOP;
    }
    if (!lost->elsewhere) {
        result->retry_after_us = time_max(result->retry_after_us, lost->retry_after_us);
    }
}

static int outcome_of_failure(enum failure failure)
{
    switch (failure) {
    case FAILURE_DNS:
    case FAILURE_REFUSED:
    case FAILURE_UNREACHABLE:
    case FAILURE_CONNECT_TIMEOUT:
    case FAILURE_HANDSHAKE:
        return OUTCOME_CONNECT_FAILURE;
    case FAILURE_RESET:
    case FAILURE_MALFORMED:
        return OUTCOME_RESET;
    case FAILURE_TIMEOUT:
        return OUTCOME_TIMEOUT;
    default:
        return 0;
    }
}

int result_outcome(const struct result *result)
{
    if (result->failure != FAILURE_NONE) {
        return outcome_of_failure(result->failure);
    }
    if (result->grpc != 0) {
        return OUTCOME_GRPC + result->grpc - 1;
    }
    return result_is_rate_limit(result) ? 429 : result->status;
}

static bool is_grpc_failure(const struct result *result)
{
    int code = result->grpc - 1;
    return code == GRPC_UNKNOWN || code == GRPC_INTERNAL || code == GRPC_DATA_LOSS ||
           code == GRPC_RESOURCE_EXHAUSTED || result->moot;
}

bool result_is_success(const struct result *result, const struct retry_settings *settings)
{
    return result->failure == FAILURE_NONE && result->status / 100 != 5 &&
           !is_grpc_failure(result) && !result_is_in(result, &settings->conditions) &&
           (!result->ruled || result->ruled_final);
}

const char *outcome_name(int outcome, char space[RESULT_NAME_SIZE])
{
    if (outcome >= OUTCOME_GRPC && outcome < OUTCOME_GRPC + GRPC_CODE_COUNT) {
        return grpc_code_name(outcome - OUTCOME_GRPC);
    }
    switch (outcome) {
    case OUTCOME_CONNECT_FAILURE:
        return "connect-failure";
    case OUTCOME_RESET:
        return "reset";
    case OUTCOME_TIMEOUT:
        return "timeout";
    default:
        (void)snprintf(space, RESULT_NAME_SIZE, "%d", outcome);
        return space;
    }
}
