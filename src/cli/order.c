/* `retryd breaker` and `retryd fault`: sends one order, and prints what now holds. */
#include "cli/commands.h"

#include "cli/print.h"
#include "control/order.h"

#include <stdio.h>

static bool print_receipt(json_t *item, void *context, struct error *error)
{
    const struct remote *remote = context;
    const char *upstream = NULL;
    const char *summary = NULL;
    if (json_unpack(item, "{ss ss}", "upstream", &upstream, "summary", &summary) != 0) {
        return error_set(error, "the answer is not that of a control socket");
    }
    if (remote->json) {
        json_dumpf(item, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    } else {
        print_escaped(upstream);
        fputs(": ", stdout);
        print_escaped(summary);
    }
    putchar('\n');
    return true;
}

static bool add_word(json_t *request, const char *key, const char *word)
{
    return !word || json_object_set_new(request, key, json_string(word)) == 0;
}

int command_order(const struct remote *remote, const char *name, const struct order_flags *flags,
                  char **argv)
{
    json_t *request = json_pack("{ss ss}", "command", name, "upstream", argv[0]);
    if (!add_word(request, "state", argv[1]) || !add_word(request, "for", flags->span) ||
        !add_word(request, "share", flags->share) || !add_word(request, "status", flags->status) ||
        !add_word(request, "delay", flags->delay) ||
        !add_word(request, "reset", flags->reset ? "true" : NULL)) {
        json_decref(request);
        request = NULL;
    }
    struct error error;
    struct order order;
    if (request && !order_parse(&order, request, &error)) {
        json_decref(request);
        return print_misuse(&error);
    }
    return remote_ask(remote, request, print_receipt, (void *)remote);
}
