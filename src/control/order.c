/* Checks an order's words, with the limits that the same settings have in a file. */
#include "control/order.h"

#include "base/units.h"

#define USUAL_SPAN_US (600 * SECOND_US)

enum {
    USUAL_STATUS = 503
};

/* NULL when it is not there. A value that is no text reads as an empty one, which nothing takes. */
static const char *text_at(const json_t *request, const char *key)
{
    const json_t *value = json_object_get(request, key);
    return !value || json_is_string(value) ? json_string_value(value) : "";
}

static bool read_duration(const json_t *request, const char *flag, int64_t *duration_us,
                          struct error *error)
{
    const char *text = text_at(request, flag);
    if (text && !units_parse_duration(text, duration_us, error)) {
        return error_set(error, "--%s: %s", flag, error->text);
    }
    return !text || *duration_us > 0 || error_set(error, "--%s: it must be above 0", flag);
}

static bool read_share(const char *text, double *share, struct error *error)
{
    if (text && !units_parse_ratio(text, share, error)) {
        return error_set(error, "--share: %s", error->text);
    }
    return *share <= 1 || error_set(error, "--share: the most is 100%%; 20%% is 20%% or 0.2");
}

static bool read_status(const char *text, int *status, struct error *error)
{
    int64_t number = 0;
    if (text && (!str_to_count(str_from(text), &number) || number < 200 || number > 599)) {
        return error_set(error, "--status: expected a number from 200 to 599");
    }
    *status = (int)number;
    return true;
}

static bool read_faults(struct fault_settings *faults, const json_t *request, struct error *error)
{
    *faults = (struct fault_settings){.share = 1, .reset = text_at(request, "reset") != NULL};
    if (!read_share(text_at(request, "share"), &faults->share, error) ||
        !read_status(text_at(request, "status"), &faults->status, error) ||
        !read_duration(request, "delay", &faults->delay_us, error)) {
        return false;
    }
    int kinds = faults_kind_count(faults);
    if (kinds == 0) {
        faults->status = USUAL_STATUS;
    }
    return kinds <= 1 || error_set(error, "give only one of --status, --delay and --reset");
}

static bool read_ending(struct order *order, const json_t *request, const char *word,
                        struct error *error)
{
    static const char *const flags[] = {"for", "share", "status", "delay", "reset"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (text_at(request, flags[i])) {
            return error_set(error, "%s takes no --%s", word, flags[i]);
        }
    }
    order->span_us = 0;
    return true;
}

static bool read_breaker(struct order *order, const char *state, struct error *error)
{
    for (order->breaker = FORCE_NONE; state && order->breaker <= FORCE_CLOSED; order->breaker++) {
        if (strcmp(state, breaker_force_name(order->breaker)) == 0) {
            return true;
        }
    }
    return error_set(error, "expected open, closed or auto after the upstream, not '%.40s'",
                     state ? state : "");
}

bool order_parse(struct order *order, const json_t *request, struct error *error)
{
    const char *command = text_at(request, "command");
    const char *state = text_at(request, "state");
    *order = (struct order){
        .kind = command && strcmp(command, "breaker") == 0 ? ORDER_BREAKER : ORDER_FAULT,
        .upstream = text_at(request, "upstream"),
        .span_us = USUAL_SPAN_US,
    };
    if (!order->upstream) {
        return error_set(error, "the request names no upstream");
    }
    if (!read_duration(request, "for", &order->span_us, error)) {
        return false;
    }
    if (order->kind == ORDER_BREAKER) {
        return read_breaker(order, state, error) &&
               (order->breaker != FORCE_NONE || read_ending(order, request, state, error));
    }
    if (state && strcmp(state, "off") != 0) {
        return error_set(error, "expected off or flags after the upstream, not '%.40s'", state);
    }
    return state ? read_ending(order, request, state, error)
                 : read_faults(&order->faults, request, error);
}
