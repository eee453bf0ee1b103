/* The tests of a rule: first those that the heads can answer, and then the body. */
#include "policy/rule.h"

#include <sys/param.h>

const struct rule *rule_at(const struct retry_settings *settings, size_t index)
{
    size_t own = settings->rules.count;
    return index < own ? &settings->rules.items[index]
                       : &settings->profile_rules.items[index - own];
}

bool rules_read_bodies(const struct retry_settings *settings)
{
    for (size_t i = 0; i < rules_count(settings); i++) {
        if (rule_at(settings, i)->body.count > 0) {
            return true;
        }
    }
    return false;
}

bool is_event_stream(const struct head *response)
{
    return str_starts_with_nocase(head_value(response, FIELD_CONTENT_TYPE),
                                  STR("text/event-stream"));
}

bool path_has_suffix(struct str target, const struct name_list *suffixes)
{
    struct str path = str_cut(&target, '?');
    for (size_t i = 0; i < suffixes->count; i++) {
        if (str_ends_with(path, suffixes->items[i])) {
            return true;
        }
    }
    return false;
}

static bool has_parameter(struct str target, const struct name_list *names)
{
    str_cut(&target, '?');
    while (target.len > 0) {
        struct str parameter = str_cut(&target, '&');
        if (name_list_has(names, str_cut(&parameter, '='))) {
            return true;
        }
    }
    return false;
}

static bool has_field(const struct head *response, const struct field *wanted)
{
    for (size_t i = 0; response && i < response->field_count; i++) {
        if (str_equal_nocase(response->fields[i].name, wanted->name) &&
            str_starts_with_nocase(response->fields[i].value, wanted->value)) {
            return true;
        }
    }
    return false;
}

static bool passes_head_tests(const struct rule *rule, const struct rule_subject *subject)
{
    bool passes =
        (rule->any_status ? subject->response != NULL
                          : outcome_set_has(&rule->status, subject->outcome)) &&
        (rule->methods.count == 0 || name_list_has(&rule->methods, subject->method)) &&
        (rule->path_suffix.count == 0 || path_has_suffix(subject->target, &rule->path_suffix)) &&
        (rule->query.count == 0 || has_parameter(subject->target, &rule->query));
    for (size_t i = 0; passes && i < rule->header.count; i++) {
        passes = has_field(subject->response, &rule->header.items[i]);
    }
    return passes;
}

static bool contains_any(struct str text, const struct name_list *needles)
{
    text.len = MIN(text.len, RULE_BODY_BYTES);
    for (size_t i = 0; text.len > 0 && i < needles->count; i++) {
        if (memmem(text.ptr, text.len, needles->items[i].ptr, needles->items[i].len)) {
            return true;
        }
    }
    return false;
}

/* Takes the next event that is more than comments off `rest`. False when its end has not come. */
static bool next_event(struct str *rest, struct str *event)
{
    *event = (struct str){rest->ptr, 0};
    while (rest->len > 0) {
        bool whole = memchr(rest->ptr, '\n', rest->len) != NULL;
        struct str line = str_cut(rest, '\n');
        bool blank = line.len == 0 || str_equal(line, STR("\r"));
        if (blank && whole && event->len > 0) {
            return true;
        }
        if (!blank && line.ptr[0] != ':') {
            event->ptr = event->len > 0 ? event->ptr : line.ptr;
            event->len = (size_t)(line.ptr + line.len - event->ptr);
        }
    }
    return false;
}

static enum rule_match test_body(const struct rule *rule, const struct rule_subject *subject)
{
    struct str text = subject->body;
    bool whole = subject->body_is_final;
    if (subject->response && is_event_stream(subject->response)) {
        struct str rest = subject->body;
        do {
            whole = next_event(&rest, &text) || subject->body_is_final;
        } while (contains_any(text, &rule->after));
        /* The rest of this event may yet show it to be one to pass over. */
        if (!whole && text.len < RULE_BODY_BYTES) {
            return RULE_NEEDS_BODY;
        }
    }
    if (contains_any(text, &rule->body)) {
        return RULE_MATCHED;
    }
    return whole || text.len >= RULE_BODY_BYTES ? RULE_UNMATCHED : RULE_NEEDS_BODY;
}

/* By its status alone, a profile retries nothing that the user has left out of `conditions`. */
static bool is_overruled(const struct retry_settings *settings, size_t index, int outcome)
{
    const struct rule *rule = rule_at(settings, index);
    return index >= settings->rules.count && rule->body.count == 0 && rule->header.count == 0 &&
           !outcome_set_has(&settings->conditions, outcome);
}

enum rule_match rules_find(const struct retry_settings *settings,
                           const struct rule_subject *subject, size_t *index)
{
    for (*index = 0; *index < rules_count(settings); ++*index) {
        const struct rule *rule = rule_at(settings, *index);
        if (!passes_head_tests(rule, subject) || is_overruled(settings, *index, subject->outcome)) {
            continue;
        }
        enum rule_match match = rule->body.count > 0 ? test_body(rule, subject) : RULE_MATCHED;
        if (match != RULE_UNMATCHED) {
            return match;
        }
    }
    return RULE_UNMATCHED;
}
