/* Which profile `auto` picks for a host, and how it lies under what the user wrote. */
#include "../config/fixture.h"

#include "config/profile.h"

static const struct {
    const char *host;
    enum profile profile;
} hosts[] = {
    {"api.openai.com", PROFILE_OPENAI},
    {"api.openai.com.", PROFILE_OPENAI},
    {"eu.api.openai.com", PROFILE_OPENAI},
    {"team.openai.azure.com", PROFILE_OPENAI},
    {"api.anthropic.com", PROFILE_ANTHROPIC},
    {"api.stripe.com", PROFILE_STRIPE},
    {"files.stripe.com", PROFILE_STRIPE},
    {"github.com", PROFILE_GITHUB},
    {"api.github.com", PROFILE_GITHUB},
    {"bucket.s3.us-east-1.amazonaws.com", PROFILE_AWS},
    {"dynamodb.cn-north-1.amazonaws.com.cn", PROFILE_AWS},
    {"ec2.us-east-1.api.aws", PROFILE_AWS},
    {"eks.us-east-1.amazonaws.com", PROFILE_AWS},
    {"api.ecr.us-east-1.amazonaws.com", PROFILE_AWS},

    {"openai.com", PROFILE_GIT},
    {"js.stripe.com", PROFILE_GIT},
    {"notgithub.com", PROFILE_GIT},
    {"api.openai.com.example.com", PROFILE_GIT},
    {"app-1.us-east-1.elb.amazonaws.com", PROFILE_GIT},
    {"ec2-192-0-2-1.compute-1.amazonaws.com", PROFILE_GIT},
    {"a1.execute-api.us-east-1.amazonaws.com", PROFILE_GIT},
    {"a1.gr7.us-east-1.eks.amazonaws.com", PROFILE_GIT},
    {"search-logs.us-east-1.es.amazonaws.com", PROFILE_GIT},
    {"123.dkr.ecr.us-east-1.amazonaws.com", PROFILE_GIT},
    {"127.0.0.1", PROFILE_GIT},
    {"", PROFILE_GIT},
};

START_TEST(the_hosts_name_picks_the_profile)
{
    ck_assert_int_eq(profile_for(&load("{}")->defaults, hosts[_i].host), hosts[_i].profile);
    ck_assert_int_eq(profile_for(&load("defaults: {profile: none}")->defaults, hosts[_i].host),
                     PROFILE_NONE);
}
END_TEST

START_TEST(a_written_key_wins_even_at_its_default)
{
    const struct config *config = load("defaults: {retry: {max_body: 16MiB}}");
    struct policy policy = profile_apply(&config->defaults, PROFILE_AWS);
    ck_assert_int_eq(policy.retry.max_body, 16 << 20);
    ck_assert_int_eq(policy.errors, ERRORS_AWS);
}
END_TEST

START_TEST(a_written_pause_keeps_its_usual_ceiling)
{
    const struct config *config = load("defaults: {breaker: {open: 2s}}");
    struct protection_settings settings = profile_protection(&config->defaults, "api.stripe.com");
    ck_assert_int_eq(settings.breaker.open_us, 2 * SECOND_US);
    ck_assert_int_eq(settings.breaker.max_open_us, AUTO);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_hosts_name_picks_the_profile, 0, COUNT_OF(hosts));
    tcase_add_test(tests, a_written_key_wins_even_at_its_default);
    tcase_add_test(tests, a_written_pause_keeps_its_usual_ceiling);
}
