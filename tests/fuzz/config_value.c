/* Fuzzes config values: the input is offered to the parser of every option. */
#include "fuzz.h"

#include "config/config.h"
#include "config/options.h"

static void offer(const struct option_spec *option, const char *text, struct arena *arena)
{
    struct error error;
    error.text[0] = '\0';
    struct value_input input = {option, text, "/etc/retryd/retryd.yaml", arena, &error};
    /* Some parsers fill the members around their own. No owner is larger than the whole config. */
    struct config owner = {0};
    FUZZ_REQUIRE(option->type->parse(&input, (char *)&owner + option->offset) ||
                 error.text[0] != '\0');
}

static void offer_to_all(const struct option_spec *options, const char *text, struct arena *arena)
{
    for (const struct option_spec *option = options; option->name; option++) {
        if (option_repeats_policy(options, option)) {
            continue;
        }
        if (option->type) {
            offer(option, text, arena);
        } else {
            offer_to_all(option->children, text, arena);
        }
    }
}

void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    struct arena arena = {0};
    const char *text = arena_copy(&arena, str_trim(input));
    if (text && text[0] != '\0') {
        offer_to_all(config_options, text, &arena);
    }
    arena_fini(&arena);
}
