/* Which host speaks which dialect, and how a profile is laid under what the user wrote. */
#include "config/profile.h"

#include "config/host_rules.h"
#include "config/profile_texts.h"
#include "config/reader.h"

/* The first that the host's name is, or ends with after a dot. */
static const struct {
    struct str domain;
    enum profile profile;
} domains[] = {
    {STR_INIT("api.openai.com"), PROFILE_OPENAI},
    {STR_INIT("openai.azure.com"), PROFILE_OPENAI},
    {STR_INIT("api.anthropic.com"), PROFILE_ANTHROPIC},
    {STR_INIT("api.stripe.com"), PROFILE_STRIPE},
    {STR_INIT("connect.stripe.com"), PROFILE_STRIPE},
    {STR_INIT("files.stripe.com"), PROFILE_STRIPE},
    {STR_INIT("meter-events.stripe.com"), PROFILE_STRIPE},
    {STR_INIT("github.com"), PROFILE_GITHUB},
    {STR_INIT("amazonaws.com"), PROFILE_AWS},
    {STR_INIT("amazonaws.com.cn"), PROFILE_AWS},
    {STR_INIT("api.aws"), PROFILE_AWS},
};

/*
 * Under names with these labels, AWS hosts its customers' servers, and products that speak another
 * protocol, such as Kubernetes or a package registry. Their clients are not AWS's SDKs.
 */
static const char *const customer_labels[] = {
    ".elb.", ".compute.", ".compute-1.", ".execute-api.", ".appsync-api.",    ".s3-website",
    ".eks.", ".es.",      ".aoss.",      ".dkr.ecr",      ".d.codeartifact.",
};

/* They never change once they are read, so any thread may use them. */
static struct policy profiles[PROFILE_COUNT];
static struct arena profiles_arena;
static bool loaded;

struct str profile_text(enum profile profile)
{
    static const struct str *const texts[PROFILE_COUNT] = {
        [PROFILE_OPENAI] = &openai_yaml, [PROFILE_ANTHROPIC] = &anthropic_yaml,
        [PROFILE_STRIPE] = &stripe_yaml, [PROFILE_AWS] = &aws_yaml,
        [PROFILE_GITHUB] = &github_yaml, [PROFILE_GIT] = &git_yaml,
    };
    return *texts[profile];
}

static bool load(enum profile profile, struct error *error)
{
    struct document document = {.path = profile_names[profile]};
    struct reader reader = {&document, &profiles_arena, error};
    bool valid = document_parse(&document, profile_text(profile), error);
    struct place top = {.node = document.root};
    profiles[profile] = (struct policy){0};
    valid = valid && reader_read(&reader, &top, policy_options, &profiles[profile]) &&
            reader_read_rules(&reader, &top, &profiles[profile]);
    reader_note_written(&top, &profiles[profile]);
    document_fini(&document);
    return valid;
}

bool profiles_load(struct error *error)
{
    for (int profile = PROFILE_OPENAI; !loaded && profile < PROFILE_COUNT; profile++) {
        if (!load(profile, error)) {
            arena_fini(&profiles_arena);
            return false;
        }
    }
    loaded = true;
    return true;
}

static bool is_customers(const char *host)
{
    for (size_t i = 0; i < COUNT_OF(customer_labels); i++) {
        if (strstr(host, customer_labels[i])) {
            return true;
        }
    }
    return false;
}

enum profile profile_for(const struct policy *policy, const char *host)
{
    if (policy->profile != PROFILE_AUTO) {
        return policy->profile;
    }
    struct str name = host_without_final_dot(host);
    for (size_t i = 0; i < COUNT_OF(domains); i++) {
        if (str_equal(name, domains[i].domain) || host_is_below(name, domains[i].domain)) {
            enum profile profile = domains[i].profile;
            return profile == PROFILE_AWS && is_customers(host) ? PROFILE_GIT : profile;
        }
    }
    return PROFILE_GIT;
}

#define WROTE(policy, key) (((policy)->written & policy_key_bit(offsetof(struct policy, key))) != 0)

/* Some of a profile's keys would change what another, which the user wrote, comes to. */
static void keep_meanings(const struct policy *policy, struct policy *result)
{
    if (WROTE(policy, retry.safe) || WROTE(policy, retry.methods)) {
        result->retry.safe_suffixes = policy->retry.safe_suffixes;
    }
    if (WROTE(policy, retry.conditions) && !WROTE(policy, retry.unprocessed_statuses)) {
        for (size_t i = 0; i < COUNT_OF(policy->retry.conditions.words); i++) {
            result->retry.unprocessed_statuses.words[i] &= policy->retry.conditions.words[i];
        }
    }
    if (WROTE(policy, protection.breaker.open_us)) {
        result->protection.breaker.max_open_us = policy->protection.breaker.max_open_us;
    }
}

struct policy profile_apply(const struct policy *policy, enum profile profile)
{
    const struct policy *shipped = &profiles[profile];
    struct policy result = *policy;
    struct policy_key key = {0};
    /* Most hosts that get `git` unasked serve something else, which its pace would not suit. */
    bool guessed = profile == PROFILE_GIT && policy->profile == PROFILE_AUTO;
    while (policy_key_next(&key)) {
        bool applies = !guessed || key.section->offset == offsetof(struct policy, retry);
        if (applies && (shipped->written & ~policy->written & key.bit)) {
            memcpy((char *)&result + key.offset, (const char *)shipped + key.offset, key.size);
        }
    }
    keep_meanings(policy, &result);
    result.profile = profile;
    result.retry.profile_rules = shipped->retry.rules;
    return result;
}

struct policy profile_apply_at(const struct policy *policy, const char *host)
{
    return profile_apply(policy, profile_for(policy, host));
}

struct protection_settings profile_protection(const struct policy *policy, const char *host)
{
    return profile_apply_at(policy, host).protection;
}
