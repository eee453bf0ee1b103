/* Every flag is declared once, with its bounds, the scenarios that take it, and its help. */
#include "sim/options.h"

#include "base/str.h"
#include "base/units.h"
#include "sim/scenario.h"

#include <getopt.h>
#include <stdio.h>

enum flag_kind {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_CONFIG,
    FLAG_CHOICE, /* `value_name` lists the words for an enum's values */
    FLAG_COUNT,
    FLAG_NUMBER,
    FLAG_RATIO,
    FLAG_DURATION,
};

/* Sets of scenarios. */
enum {
    CONTENTION = 1 << SCENARIO_CONTENTION,
    HERD = 1 << SCENARIO_HERD,
    RATE_LIMIT = 1 << SCENARIO_RATE_LIMIT,
    ALL = SCENARIOS_ALL,
    TROUBLES = ALL & ~(CONTENTION | HERD),
};

struct flag {
    const char *name, *value_name;
    enum flag_kind kind;
    int scenarios;
    size_t offset;
    const char *low, *high; /* as a user would write them */
    const char *help;
};

#define AT(member) offsetof(struct options, member)

static const struct flag flags[] = {
    {"json", "", FLAG_SWITCH, ALL, AT(json), NULL, NULL, "print JSON in place of the table"},
    {"plot", "FILE.svg", FLAG_TEXT, ALL, AT(plot), NULL, NULL, "also draw the results"},
    {"seed", "N", FLAG_COUNT, ALL, AT(world.seed), "0", "9223372036854775807",
     "the same seed gives the same output (1)"},
    {"help", "", FLAG_SWITCH, ALL, AT(help), NULL, NULL, "print this text"},
    {"version", "", FLAG_SWITCH, ALL, AT(version), NULL, NULL, "print the version"},

    {"clients", "N", FLAG_COUNT, CONTENTION | HERD, AT(world.clients), "1", "100000",
     "how many start together (100; herd 500)"},
    {"trials", "N", FLAG_COUNT, CONTENTION, AT(world.trials), "1", "100000",
     "runs to average (100)"},
    {"max-retries", "N", FLAG_COUNT, HERD, AT(world.max_retries), "0", "1000000",
     "for each client (1000)"},

    {"config", "FILE", FLAG_CONFIG, HERD | TROUBLES, 0, NULL, NULL,
     "or -c: the policy; repeat it to compare (the defaults)"},
    {"upstream", "NAME", FLAG_TEXT, HERD | TROUBLES, AT(upstream), NULL, NULL,
     "whose policy, if the file has several"},
    {"only", "NAME", FLAG_TEXT, HERD | TROUBLES, AT(only), NULL, NULL,
     "run just this row of the table"},
    {"method", "METHOD", FLAG_TEXT, HERD | TROUBLES, AT(method), NULL, NULL,
     "of the requests (GET)"},
    {"path", "PATH", FLAG_TEXT, HERD | TROUBLES, AT(path), NULL, NULL,
     "of the requests, to choose a route (/)"},
    {"duration", "TIME", FLAG_DURATION, HERD | TROUBLES, AT(world.duration_us), "1s", "24h",
     "how long clients keep asking (30s; herd 1000s)"},
    {"trouble-for", "TIME", FLAG_DURATION, HERD | TROUBLES, AT(world.trouble_for_us), "1ms", "24h",
     "how long the trouble lasts (by scenario)"},
    {"capacity", "N", FLAG_NUMBER, HERD | TROUBLES, AT(world.capacity), "0.01", "1000000000",
     "attempts served a second (1.5 x demand; herd: --clients)"},
    {"latency", "TIME", FLAG_DURATION, HERD | TROUBLES, AT(world.latency_us), "0.1ms", "1h",
     "of an answer that did not queue (5ms)"},
    {"status", "CODE", FLAG_COUNT, HERD | TROUBLES, AT(world.status), "409", "599",
     "of a failed attempt (503)"},

    {"sidecars", "N", FLAG_COUNT, TROUBLES, AT(world.clients), "1", "100000",
     "each with its own breaker and budget (20 or 1)"},
    {"rate", "N", FLAG_NUMBER, TROUBLES, AT(world.rate), "0.001", "1000000",
     "requests a second through each sidecar (10 or 200)"},
    {"failure-rate", "RATIO", FLAG_RATIO, TROUBLES, AT(world.failure_rate), "0", "100%",
     "attempts that fail (by scenario)"},
    {"spread", "RATIO", FLAG_RATIO, TROUBLES, AT(world.latency_spread), "0", "90%",
     "how far latencies vary, either way (50%)"},
    {"slow-rate", "RATIO", FLAG_RATIO, TROUBLES, AT(world.slow_rate), "0", "100%",
     "answers that come late (0)"},
    {"slow-by", "TIME", FLAG_DURATION, TROUBLES, AT(world.slow_by_us), "0", "1h", "how late (1s)"},
    {"trouble-at", "TIME", FLAG_DURATION, TROUBLES, AT(world.trouble_at_us), "0", "24h",
     "when the trouble starts (5s; flaky 0)"},
    {"client-timeout", "TIME", FLAG_DURATION, TROUBLES, AT(world.client_timeout_us), "1ms", "1h",
     "when a client gives up (5s)"},
    {"timeout-spread", "RATIO", FLAG_RATIO, TROUBLES, AT(world.timeout_spread), "0", "90%",
     "how far that varies, either way (0)"},
    {"impatient", "RATIO", FLAG_RATIO, TROUBLES, AT(world.impatient), "0", "100%",
     "clients that give up sooner (0)"},
    {"impatient-timeout", "TIME", FLAG_DURATION, TROUBLES, AT(world.impatient_timeout_us), "1ms",
     "1h", "when they do (100ms)"},
    {"arrivals", "even|poisson", FLAG_CHOICE, TROUBLES, AT(world.arrivals), NULL, NULL,
     "how requests are spaced (even)"},
    {"workers", "N", FLAG_COUNT, TROUBLES, AT(world.workers), "1", "2000000",
     "the most requests open at once (any number)"},
    {"routes", "N", FLAG_COUNT, TROUBLES, AT(world.routes), "1", "100000",
     "that the requests are spread over (1)"},
    {"callers", "N", FLAG_COUNT, TROUBLES, AT(world.callers), "1", "1000", "likewise (1)"},
    {"replicas", "N", FLAG_COUNT, TROUBLES, AT(world.replicas), "1", "16",
     "that share the capacity (1 or 3)"},
    {"bad-replicas", "N", FLAG_COUNT, TROUBLES, AT(world.bad_replicas), "1", "16",
     "that the trouble strikes (all, or 1)"},
    {"failure-latency", "TIME", FLAG_DURATION, TROUBLES, AT(world.failure_latency_us), "0.1ms",
     "1h", "of a failed attempt (--latency)"},
    {"retry-after", "TIME", FLAG_DURATION, TROUBLES, AT(world.retry_after_us), "0", "1h",
     "the wait that a failed attempt names (0)"},
    {"bystanders", "RATIO", FLAG_RATIO, TROUBLES, AT(world.bystanders), "0", "99.9%",
     "requests that the trouble spares (0)"},
    {"bystanders-by", "route|caller", FLAG_CHOICE, TROUBLES, AT(world.bystanders_by), NULL, NULL,
     "what sets them apart (route)"},
    {"bystander-kinds", "N", FLAG_COUNT, TROUBLES, AT(world.bystander_kinds), "1", "100000",
     "how many such routes or callers they have (1)"},
    {"bystander-latency", "TIME", FLAG_DURATION, TROUBLES, AT(world.bystander_latency_us), "0.1ms",
     "24h", "of their answers (--latency)"},
    {"bystander-timeout", "TIME", FLAG_DURATION, TROUBLES, AT(world.bystander_timeout_us), "1ms",
     "1h", "when they give up (--client-timeout)"},

    {"demand", "N", FLAG_NUMBER, SCENARIOS_RATIONED, AT(world.demand), "0.1", "1000",
     "as a multiple of what is accepted (by scenario)"},

    {"limit", "window|bucket|even", FLAG_CHOICE, RATE_LIMIT, AT(world.limit), NULL, NULL,
     "how the quota refills (window)"},
    {"window", "TIME", FLAG_DURATION, RATE_LIMIT, AT(world.limit_window_us), "1ms", "1h",
     "how much of it can be saved up (1s)"},
};

enum {
    FLAG_TOTAL = COUNT_OF(flags),
    FIRST_CODE = 256, /* getopt's code for flags[0] */
    PLAIN_WORD = 1,   /* and for an argument that is no flag */
};

/* Counts and durations are whole, and the others real. The unused member is 0. */
struct amount {
    int64_t whole;
    double real;
};

static bool parse_amount(enum flag_kind kind, const char *text, struct amount *amount,
                         struct error *error)
{
    *amount = (struct amount){0};
    switch (kind) {
    case FLAG_COUNT:
        return str_to_count(str_from(text), &amount->whole) ||
               error_set(error, "expected a whole number");
    case FLAG_DURATION:
        return units_parse_duration(text, &amount->whole, error);
    case FLAG_RATIO:
        return units_parse_ratio(text, &amount->real, error);
    default:
        return units_parse_number(text, &amount->real, error);
    }
}

static bool in_order(struct amount first, struct amount second)
{
    return first.whole <= second.whole && first.real <= second.real;
}

static bool set_amount(const struct flag *flag, const char *text, void *field, struct error *error)
{
    struct amount low;
    struct amount high;
    struct amount amount;
    struct error cause;
    parse_amount(flag->kind, flag->low, &low, &cause);
    parse_amount(flag->kind, flag->high, &high, &cause);
    bool parsed = parse_amount(flag->kind, text, &amount, &cause);
    if (!parsed || !in_order(low, amount) || !in_order(amount, high)) {
        return error_set(error, "--%s \"%.64s\": %s; it takes %s to %s", flag->name, text,
                         parsed ? "out of range" : cause.text, flag->low, flag->high);
    }
    if (flag->kind == FLAG_COUNT || flag->kind == FLAG_DURATION) {
        *(int64_t *)field = amount.whole;
    } else {
        *(double *)field = amount.real;
    }
    return true;
}

static bool set_choice(const struct flag *flag, const char *text, void *field, struct error *error)
{
    struct str choices = str_from(flag->value_name);
    for (unsigned index = 0; choices.len > 0; index++) {
        if (str_equal(str_cut(&choices, '|'), str_from(text))) {
            *(unsigned *)field = index;
            return true;
        }
    }
    return error_set(error, "--%s \"%.64s\": it takes %s", flag->name, text, flag->value_name);
}

/* The flags as given. Values are read once the scenario, which sets their defaults, is known. */
struct words {
    const char *scenario;
    const char *values[FLAG_TOTAL];
};

static bool note_flag(struct options *options, struct words *words, int index, struct error *error)
{
    const struct flag *flag = &flags[index];
    void *field = (char *)options + flag->offset;
    words->values[index] = optarg == NULL ? "" : optarg;
    if (flag->kind == FLAG_SWITCH) {
        *(bool *)field = true;
    } else if (*words->values[index] == '\0') {
        return error_set(error, "--%s needs a value", flag->name);
    } else if (flag->kind == FLAG_TEXT) {
        *(const char **)field = optarg;
    } else if (flag->kind == FLAG_CONFIG) {
        if (options->config_count == OPTIONS_MAX_CONFIGS) {
            return error_set(error, "at most %d configs can be compared", OPTIONS_MAX_CONFIGS);
        }
        options->configs[options->config_count++] = optarg;
    }
    return true;
}

static int code_of(const char *name)
{
    int index = 0;
    while (strcmp(flags[index].name, name) != 0) {
        index++;
    }
    return FIRST_CODE + index;
}

static bool note_word(struct options *options, struct words *words, int code, const char *word,
                      struct error *error)
{
    switch (code) {
    case '?':
        return error_set(error, "unknown option \"%s\"; --help lists them", word);
    case ':':
        return error_set(error, "%s needs a value", word);
    case PLAIN_WORD:
        if (words->scenario != NULL) {
            return error_set(error, "unexpected \"%s\": name one scenario", word);
        }
        words->scenario = word;
        return true;
    case 'c':
    case 'h':
        code = code_of(code == 'c' ? "config" : "help");
        break;
    default:
        break;
    }
    return note_flag(options, words, code - FIRST_CODE, error);
}

static bool read_words(struct options *options, struct words *words, int argc, char **argv,
                       struct error *error)
{
    struct option table[FLAG_TOTAL + 1] = {0};
    for (int i = 0; i < FLAG_TOTAL; i++) {
        int argument = flags[i].kind == FLAG_SWITCH ? no_argument : required_argument;
        table[i] = (struct option){flags[i].name, argument, NULL, FIRST_CODE + i};
    }
    bool valid = true;
    while (valid && optind < argc) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, "-:c:h", table, NULL);
        if (code == -1) {
            break;
        }
        valid = note_word(options, words, code, word, error);
    }
    for (; valid && optind < argc; optind++) {
        valid = note_word(options, words, PLAIN_WORD, argv[optind], error);
    }
    return valid;
}

static bool apply_values(struct options *options, const struct words *words, struct error *error)
{
    for (int i = 0; i < FLAG_TOTAL; i++) {
        const struct flag *flag = &flags[i];
        if (words->values[i] == NULL) {
            continue;
        }
        if (!scenario_is_in(options->world.scenario, flag->scenarios)) {
            return error_set(error, "--%s does not apply to %s; --help lists what does", flag->name,
                             words->scenario);
        }
        void *field = (char *)options + flag->offset;
        if ((flag->kind == FLAG_CHOICE && !set_choice(flag, words->values[i], field, error)) ||
            (flag->low != NULL && !set_amount(flag, words->values[i], field, error))) {
            return false;
        }
    }
    return true;
}

static bool check_request(const struct options *options, struct error *error)
{
    if (options->world.scenario == SCENARIO_HERD && options->config_count > 1) {
        return error_set(error, "herd compares strategies, and takes one config at most");
    }
    if (options->method[strspn(options->method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")] != '\0') {
        return error_set(error, "--method \"%s\": expected a method in capitals, such as POST",
                         options->method);
    }
    return options->path[0] == '/' || error_set(error, "--path must start with /");
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    *options = (struct options){.method = "GET", .path = "/"};
    struct words words = {0};
    if (!read_words(options, &words, argc, argv, error)) {
        return false;
    }
    if (options->help || options->version) {
        return true;
    }
    return scenario_choose(&options->world, words.scenario, error) &&
           apply_values(options, &words, error) && check_request(options, error) &&
           scenario_complete(&options->world, error);
}

/* Names the scenarios that take the flags or, if they are fewer, those that do not. */
static void print_heading(int scenarios)
{
    bool most = 2 * __builtin_popcount((unsigned)scenarios) > SCENARIO_COUNT;
    const char *separator = most ? " but " : "";
    fputs(most ? "\nFor all" : "\nFor ", stdout);
    for (enum scenario scenario = 0; scenario < SCENARIO_COUNT; scenario++) {
        if (scenario_is_in(scenario, scenarios) != most) {
            printf("%s%s", separator, scenario_texts[scenario].name);
            separator = ", ";
        }
    }
    puts(":");
}

void options_print_help(void)
{
    puts("usage: retryd-sim SCENARIO [OPTION...]\n"
         "Runs retryd's own policy code on a virtual clock.\n\nScenarios:");
    for (enum scenario scenario = 0; scenario < SCENARIO_COUNT; scenario++) {
        printf("  %-14s%s\n", scenario_texts[scenario].name, scenario_texts[scenario].summary);
    }
    for (int i = 0; i < FLAG_TOTAL; i++) {
        if (i == 0 || flags[i].scenarios != flags[i - 1].scenarios) {
            print_heading(flags[i].scenarios);
        }
        printf("  --%s %-*s%s\n", flags[i].name, 27 - (int)strlen(flags[i].name),
               flags[i].value_name, flags[i].help);
    }
    puts("\nThe usual defaults are in parentheses. retryd-sim(1) has each scenario's, and the "
         "figures.");
}
