/* Builds the baselines, and finds each config's policy as the daemon would for the request. */
#include "sim/lineup.h"

#include "config/profile.h"
#include "config/route.h"
#include "policy/budget.h"
#include "policy/rule.h"
#include "sim/scenario.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NAIVE_RETRIES = 5,
    MAX_LABEL_LENGTH = 96,
};

static const double MAX_ATTEMPTS = 2e9;

static const struct herd_strategy {
    const char *name;
    enum strategy strategy;
    enum jitter jitter;
} herd_strategies[] = {
    {"fixed", STRATEGY_FIXED, JITTER_NONE},
    {"linear", STRATEGY_LINEAR, JITTER_NONE},
    {"exponential", STRATEGY_EXPONENTIAL, JITTER_NONE},
    {"equal", STRATEGY_EXPONENTIAL, JITTER_EQUAL},
    {"full", STRATEGY_EXPONENTIAL, JITTER_FULL},
    {"decorrelated", STRATEGY_EXPONENTIAL, JITTER_DECORRELATED},
};

/* A client that repeats any failed request at once, with nothing to hold it back. */
static struct contender *add_bare(struct lineup *lineup, const char *name, int max_retries,
                                  const struct world *world)
{
    struct contender *contender = &lineup->contenders[lineup->count++];
    *contender = (struct contender){
        .policy.retry.max_retries = max_retries,
        .policy.timeouts = {NEVER_US, NEVER_US, NEVER_US, NEVER_US, NEVER_US, false},
        .policy.protection.limits = {INT_MAX, INT_MAX},
        .facts = {.timeout_us = NEVER_US, .listed_method = true},
        .direct = true,
    };
    snprintf(contender->name, sizeof(contender->name), "%s", name);
    int outcomes[] = {OUTCOME_CONNECT_FAILURE, OUTCOME_RESET, OUTCOME_TIMEOUT, (int)world->status};
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        outcome_set_add(&contender->policy.retry.conditions, outcomes[i]);
    }
    return contender;
}

static void add_herd(struct lineup *lineup, const struct policy *policy, const struct world *world)
{
    add_bare(lineup, "immediate", (int)world->max_retries, world);
    for (size_t i = 0; i < COUNT_OF(herd_strategies); i++) {
        const struct herd_strategy *row = &herd_strategies[i];
        struct contender *contender = add_bare(lineup, row->name, (int)world->max_retries, world);
        contender->policy.backoff = policy->backoff;
        contender->policy.backoff.strategy = row->strategy;
        contender->policy.backoff.jitter = row->jitter;
    }
}

static const char *source_name(const char *path)
{
    return path == NULL ? "the default config" : path;
}

static bool refuse_upstream(const struct config *config, const char *path, const char *name,
                            struct error *error)
{
    struct error names = {""};
    for (size_t i = 0; i < config->upstream_count; i++) {
        scenario_add_choice(&names, config->upstreams[i].name);
    }
    if (name == NULL) {
        return error_set(error, "%s has several upstreams; choose one with --upstream: %s", path,
                         names.text);
    }
    return error_set(error, "%s has no upstream \"%s\"; it has: %s", source_name(path), name,
                     config->upstream_count == 0 ? "none" : names.text);
}

static bool find_policy(struct policy *policy, const struct config *config, const char *path,
                        const struct options *options, struct error *error)
{
    const char *name = options->upstream;
    if (name == NULL && config->upstream_count == 0) {
        *policy = profile_apply_at(&config->defaults, "");
        return true;
    }
    if (name == NULL && config->upstream_count == 1) {
        name = config->upstreams[0].name;
    }
    const struct upstream_config *upstream = name == NULL ? NULL : route_name(config, name);
    if (upstream == NULL) {
        return refuse_upstream(config, path, name, error);
    }
    const struct route_config *route =
        route_path(upstream, str_from(options->method), str_from(options->path));
    *policy = profile_apply_at(route == NULL ? &upstream->policy : &route->policy,
                               upstream->urls[0].origin.host);
    return true;
}

/* A simulated failure has a status and nothing else, so one rule covers them all. */
static const struct rule *find_failure_rule(const struct retry_settings *settings,
                                            const struct options *options)
{
    struct head response = {.status = (int)options->world.status};
    struct rule_subject subject = {
        .method = str_from(options->method),
        .target = str_from(options->path),
        .outcome = response.status,
        .response = &response,
        .body_is_final = true,
    };
    size_t index = 0;
    return rules_find(settings, &subject, &index) == RULE_MATCHED ? rule_at(settings, index) : NULL;
}

/* A file goes by its base name, unless another has the same. */
static const char *short_name(const struct options *options, int index)
{
    const char *path = options->configs[index];
    for (int i = 0; i < options->config_count; i++) {
        if (i != index && strcmp(basename(options->configs[i]), basename(path)) == 0) {
            return path;
        }
    }
    return path == NULL ? "defaults" : basename(path);
}

/* Keeps the end of a long name, from the start of a character. */
static bool make_label(const char *name, char label[MAX_LABEL_LENGTH + 1], struct error *error)
{
    while (strlen(name) > MAX_LABEL_LENGTH || (*name & 0xc0) == 0x80) {
        name++;
    }
    for (size_t i = 0; i <= strlen(name); i++) {
        label[i] = (char)(name[i] > 0 && name[i] < ' ' ? '?' : name[i]);
    }
    json_t *text = json_string(label);
    json_decref(text);
    return text != NULL || error_set(error, "%s: the file's name must be UTF-8", label);
}

static bool add_config(struct lineup *lineup, const struct policy *policy,
                       const struct options *options, int index, struct error *error)
{
    char label[MAX_LABEL_LENGTH + 1];
    if (!make_label(short_name(options, index), label, error)) {
        return false;
    }
    struct head request = {.method = str_from(options->method), .body_length = BODY_NONE};
    for (int fleet = 0; fleet <= 1; fleet++) {
        struct contender *contender = &lineup->contenders[lineup->count++];
        contender->policy = *policy;
        contender->facts = classify_request(&policy->retry, &request, 0, str_from(options->path));
        contender->failure_rule = find_failure_rule(&policy->retry, options);
        contender->fleet = fleet;
        snprintf(contender->name, sizeof(contender->name), "%s%s", label, fleet ? " + fleet" : "");
    }
    return true;
}

static bool keep_only(struct lineup *lineup, const char *name, struct error *error)
{
    struct error names = {""};
    for (int i = 0; i < lineup->count; i++) {
        if (strcmp(lineup->contenders[i].name, name) == 0) {
            lineup->contenders[0] = lineup->contenders[i];
            lineup->count = 1;
            return true;
        }
        scenario_add_choice(&names, lineup->contenders[i].name);
    }
    return error_set(error, "--only \"%.64s\": no such row; choose from: %s", name, names.text);
}

static double most_attempts(const struct policy *policy, const struct world *world)
{
    double requests = (double)world_requests(world);
    double in_time = (double)world->client_timeout_us / (double)world->latency_us;
    double retries = requests * fmin(policy->retry.max_retries, in_time);
    const struct budget_settings *budget = &policy->protection.budget;
    if (budget->enabled) {
        double seconds = seconds_from_us(world->duration_us + world->client_timeout_us);
        double unearned = budget->burst + budget->min_per_second * seconds;
        retries = fmin(retries, (double)world->clients * unearned +
                                    requests * (budget_highest_ratio(budget) + budget->refund));
    }
    return requests + retries;
}

static bool check_work(const struct lineup *lineup, const struct world *world, struct error *error)
{
    for (int i = 0; i < lineup->count; i++) {
        double attempts = most_attempts(&lineup->contenders[i].policy, world);
        if (attempts > MAX_ATTEMPTS) {
            return error_set(error,
                             "\"%s\" could make %.0f attempts, and the limit is %.0f; simulate "
                             "fewer requests or fewer retries",
                             lineup->contenders[i].name, attempts, MAX_ATTEMPTS);
        }
    }
    return true;
}

bool lineup_load(struct lineup *lineup, const struct options *options, struct error *error)
{
    const struct world *world = &options->world;
    if (world->scenario != SCENARIO_HERD) {
        add_bare(lineup, "no retries", 0, world);
        add_bare(lineup, "naive retries", NAIVE_RETRIES, world)->policy.timeouts.attempt_us =
            SECOND_US;
    }
    for (int i = 0; i == 0 || i < options->config_count; i++) {
        const char *path = options->configs[i];
        struct config *config = config_load(&(struct config_source){.file = path}, error);
        lineup->configs[i] = config;
        struct policy policy;
        if (config == NULL || !find_policy(&policy, config, path, options, error)) {
            return false;
        }
        if (world->scenario == SCENARIO_HERD) {
            add_herd(lineup, &policy, world);
        } else if (!add_config(lineup, &policy, options, i, error)) {
            return false;
        }
    }
    return (options->only == NULL || keep_only(lineup, options->only, error)) &&
           check_work(lineup, world, error);
}

void lineup_fini(struct lineup *lineup)
{
    for (int i = 0; i < OPTIONS_MAX_CONFIGS; i++) {
        config_free(lineup->configs[i]);
    }
}
