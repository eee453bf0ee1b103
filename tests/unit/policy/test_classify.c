/* What policy makes of a request's head, a response's head and a failure. */
#include "driver.h"

#include <stdlib.h>

static struct head *head;

/* With FIELD_OTHER, the head has no field. */
static const struct head *make(const char *method, int code, enum field_id id, const char *value)
{
    free(head);
    head = calloc(1, sizeof *head + sizeof(struct field));
    if (head == NULL) {
        abort();
    }
    head->method = str_from(method);
    head->status = code;
    if (id != FIELD_OTHER) {
        head->fields[head->field_count++] = field_make(id, str_from(value));
        head->present = FIELD_BIT(id);
    }
    return head;
}

static struct request_facts facts(enum key_mode mode, const char *method, enum field_id id,
                                  const char *value)
{
    struct str methods[] = {STR("GET"), STR("PUT")};
    struct retry_settings settings = {.methods = {methods, 2}, .idempotency_key = mode};
    return classify_request(&settings, make(method, 0, id, value), 0, STR("/"));
}

static bool repeatable(enum key_mode mode, const char *method, enum field_id id, const char *value)
{
    struct request_facts found = facts(mode, method, id, value);
    return request_is_repeatable(&found);
}

START_TEST(methods_keys_and_preconditions_decide_what_can_be_repeated)
{
    ck_assert(repeatable(KEY_HONOR, "PUT", FIELD_OTHER, ""));
    ck_assert(!repeatable(KEY_HONOR, "put", FIELD_OTHER, ""));
    ck_assert(!repeatable(KEY_HONOR, "POST", FIELD_OTHER, ""));
    ck_assert(repeatable(KEY_HONOR, "POST", FIELD_IDEMPOTENCY_KEY, "k"));
    ck_assert(!repeatable(KEY_IGNORE, "POST", FIELD_IDEMPOTENCY_KEY, "k"));
    ck_assert(!repeatable(KEY_GENERATE, "POST", FIELD_IDEMPOTENCY_KEY, ""));
    ck_assert(repeatable(KEY_HONOR, "GET", FIELD_IF_NONE_MATCH, "*"));
    ck_assert(!repeatable(KEY_HONOR, "PUT", FIELD_IF_NONE_MATCH, "*"));
    ck_assert(!repeatable(KEY_HONOR, "PUT", FIELD_IF_MATCH, "*"));
    ck_assert(!repeatable(KEY_HONOR, "PUT", FIELD_IF_UNMODIFIED_SINCE, "then"));
}
END_TEST

START_TEST(a_key_is_generated_only_where_one_is_missing_and_of_use)
{
    ck_assert(facts(KEY_GENERATE, "POST", FIELD_OTHER, "").needs_key);
    ck_assert(!facts(KEY_GENERATE, "POST", FIELD_IDEMPOTENCY_KEY, "k").needs_key);
    ck_assert(!facts(KEY_GENERATE, "PUT", FIELD_OTHER, "").needs_key);
    ck_assert(!facts(KEY_GENERATE, "CONNECT", FIELD_OTHER, "").needs_key);
    ck_assert(facts(KEY_GENERATE, "CONNECT", FIELD_OTHER, "").tunnel);
}
END_TEST

START_TEST(only_a_readable_timeout_counts)
{
    const enum field_id id = FIELD_RETRYD_TIMEOUT_MS;
    ck_assert_int_eq(facts(KEY_HONOR, "GET", id, "800").timeout_us, 800 * MS);
    ck_assert_int_eq(facts(KEY_HONOR, "GET", id, "50.5").timeout_us, 50 * MS);
    ck_assert_int_eq(facts(KEY_HONOR, "GET", id, "-1").timeout_us, NEVER_US);
    ck_assert_int_eq(facts(KEY_HONOR, "GET", id, "soon").timeout_us, NEVER_US);
    ck_assert_int_gt(facts(KEY_HONOR, "GET", id, "9223372036854775807").timeout_us, SECOND_US);
}
END_TEST

static struct result result(int code, enum field_id id, const char *value, bool reused)
{
    return classify_response(make("", code, id, value), reused, 0);
}

START_TEST(a_response_gives_advice_a_wait_and_staleness)
{
    ck_assert_int_eq(result(400, FIELD_X_SHOULD_RETRY, "True", false).advice, ADVICE_RETRY);
    ck_assert_int_eq(result(503, FIELD_STRIPE_SHOULD_RETRY, "false", false).advice, ADVICE_STOP);
    ck_assert_int_eq(result(503, FIELD_X_SHOULD_RETRY, "true, false", false).advice, ADVICE_STOP);
    ck_assert_int_eq(result(503, FIELD_X_SHOULD_RETRY, "maybe", false).advice, ADVICE_NONE);
    ck_assert_int_eq(result(503, FIELD_RETRY_AFTER, "2", false).retry_after_us, 2 * SECOND_US);
    ck_assert(result(408, FIELD_OTHER, "", true).stale);
    ck_assert(!result(408, FIELD_OTHER, "", false).stale);
}
END_TEST

static const char *name_of(struct result of)
{
    static char space[RESULT_NAME_SIZE];
    return outcome_name(result_outcome(&of), space);
}

START_TEST(outcomes_are_named_as_in_the_config)
{
    ck_assert_str_eq(name_of((struct result){.failure = FAILURE_CONNECT_TIMEOUT}),
                     "connect-failure");
    ck_assert_str_eq(name_of((struct result){.failure = FAILURE_MALFORMED}), "reset");
    ck_assert_str_eq(name_of((struct result){.failure = FAILURE_TIMEOUT}), "timeout");
    ck_assert_str_eq(name_of(status(503)), "503");
}
END_TEST

START_TEST(every_stop_has_a_name_and_advice)
{
    for (int stop = 0; stop < STOP_COUNT; stop++) {
        ck_assert_ptr_nonnull(stop_name(stop));
        ck_assert_ptr_nonnull(stop_advice(stop));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, methods_keys_and_preconditions_decide_what_can_be_repeated);
    tcase_add_test(tests, a_key_is_generated_only_where_one_is_missing_and_of_use);
    tcase_add_test(tests, only_a_readable_timeout_counts);
    tcase_add_test(tests, a_response_gives_advice_a_wait_and_staleness);
    tcase_add_test(tests, outcomes_are_named_as_in_the_config);
    tcase_add_test(tests, every_stop_has_a_name_and_advice);
}
