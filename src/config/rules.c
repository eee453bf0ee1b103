/* Reads `retry.rules`, and puts a level's rules before those that it inherits. */
#include "config/reader.h"

/* An empty test would pass every response, and so widen the rule without a word. */
static bool check_not_empty(const struct reader *reader, const struct place *rule)
{
    for (const struct member *member = rule->node->members; member; member = member->next) {
        if (member->value->kind != NODE_SCALAR && !member->value->members) {
            struct place place = place_child(rule, member->key->text);
            return reader_fail(reader, &place, "it is empty; give a value or remove the key");
        }
    }
    return true;
}

static bool names_a_failure(const struct outcome_set *status)
{
    return outcome_set_has(status, OUTCOME_CONNECT_FAILURE) ||
           outcome_set_has(status, OUTCOME_RESET) || outcome_set_has(status, OUTCOME_TIMEOUT);
}

static bool read_rule(const struct reader *reader, const struct place *place, struct rule *rule)
{
    if (!reader_read(reader, place, rule_options, rule) || !check_not_empty(reader, place)) {
        return false;
    }
    rule->any_status = !node_get(place->node, "status");
    if (!node_get(place->node, "then")) {
        return reader_fail(reader, place, "a rule needs then: stop, retry or unprocessed");
    }
    bool reads_response = rule->header.count > 0 || rule->body.count > 0;
    if (reads_response && names_a_failure(&rule->status)) {
        return reader_fail(reader, place,
                           "connect-failure, reset and timeout have no header or body to match; "
                           "give them a rule of their own");
    }
    if (rule->any_status && !reads_response) {
        return reader_fail(reader, place,
                           "a rule needs a status, a header or a body, or it would match every "
                           "success; to repeat some writes, see retry.safe");
    }
    return rule->after.count == 0 || rule->body.count > 0 ||
           reader_fail(reader, place, "after says where to look for body, so it needs one");
}

bool reader_read_rules(const struct reader *reader, const struct place *level,
                       struct policy *policy)
{
    struct place section = place_child(level, "retry");
    struct place list = place_child(&section, "rules");
    struct rule_list inherited = policy->retry.rules;
    struct member single;
    size_t count = 0;
    const struct member *item = reader_items(list.node, &single, &count);
    if (count == 0) {
        return true;
    }
    if (count + inherited.count > MAX_RULES) {
        return reader_fail(reader, &list, "too many rules, with those inherited: the limit is %d",
                           MAX_RULES);
    }
    struct rule *rules = reader_allocate(reader, &list, count + inherited.count, sizeof *rules);
    for (size_t i = 0; rules && item; item = item->next, i++) {
        struct place place = {.parent = &list, .index = i, .node = item->value};
        if (!read_rule(reader, &place, &rules[i])) {
            return false;
        }
    }
    for (size_t i = 0; rules && i < inherited.count; i++) {
        rules[count + i] = inherited.items[i];
    }
    policy->retry.rules = (struct rule_list){rules, count + inherited.count};
    return rules != NULL;
}
