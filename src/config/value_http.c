/* Reads and prints outcomes, methods, paths, URLs, hosts, fields and webhook secrets. */
#include "config/value.h"

#include "config/config.h"
#include "config/host_rules.h"
#include "config/suggest.h"
#include "policy/classify.h"

#include <ctype.h>

#define STATUS "[1-5]([0-9][0-9]|xx)|grpc-[^ ]+"

enum {
    CLASS_SIZE = 100
};

static bool parse_grpc_status(const struct value_input *input, void *value)
{
    struct suggestion nearest = {.typed = input->text};
    for (int code = 0; code < GRPC_CODE_COUNT; code++) {
        if (value_is_one_of(input->text, grpc_code_name(code))) {
            outcome_set_add(value, OUTCOME_GRPC + code);
            return true;
        }
        suggestion_offer(&nearest, grpc_code_name(code));
    }
    error_set(input->error, "expected a gRPC status, such as grpc-unavailable");
    return suggestion_append(&nearest, input->error);
}

static bool names_grpc_status(const struct value_input *input)
{
    return str_starts_with_nocase(str_from(input->text), STR("grpc"));
}

static bool parse_status(const struct value_input *input, void *value)
{
    if (names_grpc_status(input)) {
        return parse_grpc_status(input, value);
    }
    const char *text = input->text;
    int64_t first = 0;
    int count = 1;
    if (isdigit((unsigned char)text[0]) && value_is_one_of(text + 1, "xx")) {
        first = (int64_t)(text[0] - '0') * CLASS_SIZE;
        count = CLASS_SIZE;
    } else {
        str_to_count(str_from(text), &first);
    }
    if (first < CLASS_SIZE || first >= OUTCOME_LIMIT) {
        return error_set(input->error, "expected a status from 100 to 599, or a class such as 5xx");
    }
    for (int i = 0; i < count; i++) {
        outcome_set_add(value, (int)first + i);
    }
    return true;
}

static bool parse_condition(const struct value_input *input, void *value)
{
    struct suggestion nearest = {.typed = input->text};
    char space[RESULT_NAME_SIZE];
    if (names_grpc_status(input)) {
        return parse_grpc_status(input, value);
    }
    for (int outcome = OUTCOME_CONNECT_FAILURE; outcome <= OUTCOME_TIMEOUT; outcome++) {
        const char *name = outcome_name(outcome, space);
        if (value_is_one_of(input->text, name)) {
            outcome_set_add(value, outcome);
            return true;
        }
        suggestion_offer(&nearest, name);
    }
    if (parse_status(input, value)) {
        return true;
    }
    error_set(input->error, "%s, or connect-failure, reset or timeout", input->error->text);
    return suggestion_append(&nearest, input->error);
}

static bool starts_whole_class(const struct outcome_set *set, int outcome)
{
    int count = 0;
    while (count < CLASS_SIZE && outcome_set_has(set, outcome + count)) {
        count++;
    }
    return outcome % CLASS_SIZE == 0 && count == CLASS_SIZE;
}

static void print_outcomes(const struct option_spec *option, const void *value, FILE *out)
{
    (void)option;
    char space[RESULT_NAME_SIZE];
    const char *separator = "";
    for (int outcome = 0; outcome < OUTCOME_LIMIT; outcome++) {
        if (starts_whole_class(value, outcome)) {
            fprintf(out, "%s%dxx", separator, outcome / CLASS_SIZE);
            outcome += CLASS_SIZE - 1;
            separator = ", ";
        } else if (outcome_set_has(value, outcome)) {
            fprintf(out, "%s%s", separator, outcome_name(outcome, space));
            separator = ", ";
        }
    }
}

/* Stricter than HTTP's token, so that "*" is not taken for a method that no request has. */
static bool parse_method(const struct value_input *input, void *value)
{
    char *method = value_copy(input, str_from(input->text));
    if (!method) {
        return false;
    }
    for (char *c = method; *c != '\0'; c++) {
        if (!isalnum((unsigned char)*c) && !strchr("-_.", *c)) {
            return error_set(input->error, "expected a method, such as GET");
        }
        *c = (char)toupper((unsigned char)*c);
    }
    *(struct str *)value = str_from(method);
    return true;
}

static bool check_path(const struct value_input *input, struct str path)
{
    for (size_t i = 0; i < path.len; i++) {
        unsigned char c = (unsigned char)path.ptr[i];
        if (c == '?' || c == '#') {
            return error_set(input->error, "it cannot have a query (?) or a fragment (#)");
        }
        if (c <= ' ' || c == 0x7f) {
            return error_set(input->error, "percent-encode spaces and control characters, as %%20");
        }
    }
    return true;
}

static bool parse_path_prefix(const struct value_input *input, void *value)
{
    *(struct str *)value = str_from(input->text);
    if (input->text[0] != '/') {
        return error_set(input->error, "a path starts with /");
    }
    return check_path(input, str_from(input->text));
}

static bool parse_url(const struct value_input *input, void *value)
{
    struct url *url = value;
    const char *problem = url_parse(url, str_from(input->text));
    if (problem) {
        return error_set(input->error, "%s", problem);
    }
    while (url->path.len > 0 && url->path.ptr[url->path.len - 1] == '/') {
        url->path.len--;
    }
    return check_path(input, url->path);
}

static bool parse_host(const struct value_input *input, void *value)
{
    struct host_pattern pattern;
    *(struct str *)value = str_from(input->text);
    const char *problem = host_pattern_parse(&pattern, str_from(input->text));
    return !problem ||
           error_set(input->error, "%s; expected HOST, HOST:PORT or \"*.DOMAIN\"", problem);
}

static bool parse_server_name(const struct value_input *input, void *value)
{
    struct address ip;
    struct origin origin;
    if (address_from_ip(&ip, input->text, 0)) {
        *(const char **)value = input->text;
        return true;
    }
    if (origin_parse(&origin, SCHEME_HTTPS, str_from(input->text)) || origin.has_port) {
        return error_set(input->error, "expected a host name, with no scheme or port");
    }
    *(const char **)value = value_copy(input, str_from(origin.host));
    return *(const char **)value != NULL;
}

static bool parse_text(const struct value_input *input, void *value)
{
    *(struct str *)value = str_from(input->text);
    return true;
}

static void print_texts(const struct option_spec *option, const void *value, FILE *out)
{
    if (option->shape != SHAPE_LIST) {
        fprintf(out, "%.*s", STR_ARGS(*(const struct str *)value));
        return;
    }
    const struct name_list *list = value;
    for (size_t i = 0; i < list->count; i++) {
        fprintf(out, "%s%.*s", i > 0 ? ", " : "", STR_ARGS(list->items[i]));
    }
}

/* The reader has filled in the field's name. */
static bool parse_field_prefix(const struct value_input *input, void *value)
{
    struct field *field = value;
    field->id = field_id_for(field->name);
    field->value = str_from(input->text);
    bool is_token = field->name.len > 0;
    for (size_t i = 0; i < field->name.len; i++) {
        char c = field->name.ptr[i];
        is_token &= isalnum((unsigned char)c) || strchr("!#$%&'*+-.^_`|~", c);
    }
    if (!is_token) {
        return error_set(input->error, "a field's name has no spaces, colons or quotes");
    }
    for (const char *c = input->text; *c != '\0'; c++) {
        if (iscntrl((unsigned char)*c) && *c != '\t') {
            return error_set(input->error,
                             "a field's value is one line, with no control character");
        }
    }
    return true;
}

static bool parse_field_value(const struct value_input *input, void *value)
{
    const uint64_t reserved = FIELDS_HOP_BY_HOP | FIELD_BIT(FIELD_CONTENT_LENGTH) |
                              FIELD_BIT(FIELD_EXPECT) | FIELD_BIT(FIELD_IDEMPOTENCY_KEY);
    const struct field *field = value;
    if (!parse_field_prefix(input, value)) {
        return false;
    }
    if (field->id == FIELD_HOST) {
        return error_set(input->error,
                         "Host comes from the url, or with preserve_host from the client");
    }
    return !(FIELD_BIT(field->id) & reserved) ||
           error_set(input->error,
                     "this field belongs to one request or connection, and cannot be set");
}

/* The padding is restored, since some consoles show a secret without it. */
static bool parse_webhook_secret(const struct value_input *input, void *value)
{
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    struct str prefix = STR("whsec_");
    const char *key =
        str_starts_with(str_from(input->text), prefix) ? input->text + prefix.len : "";
    size_t digits = strspn(key, base64);
    if (digits == 0 || digits % 4 == 1 || key[digits + strspn(key + digits, "=")] != '\0') {
        return error_set(input->error, "expected whsec_ and then base64, which this prints: "
                                       "echo whsec_$(openssl rand -base64 32)");
    }
    size_t size = (digits + 3) / 4 * 4;
    char *padded = arena_alloc(input->arena, 1, size + 1);
    if (!padded) {
        return error_set(input->error, "out of memory");
    }
    memcpy(memset(padded, '=', size), key, digits);
    *(struct str *)value = (struct str){padded, size};
    return true;
}

static void print_secrets(const struct option_spec *option, const void *value, FILE *out)
{
    (void)option;
    for (size_t i = 0; i < ((const struct name_list *)value)->count; i++) {
        fputs(i > 0 ? ", hidden" : "hidden", out);
    }
}

/* clang-format off */
const struct value_type type_condition = {
    "outcomes", parse_condition, print_outcomes, .size = sizeof(struct outcome_set), .is_set = true,
    .json_type = "integer", .pattern = "connect-failure|reset|timeout|" STATUS};
const struct value_type type_status = {
    "statuses", parse_status, print_outcomes, .size = sizeof(struct outcome_set), .is_set = true,
    .json_type = "integer", .pattern = STATUS};
const struct value_type type_method = {
    "methods", parse_method, print_texts, .size = sizeof(struct str)};
const struct value_type type_path_prefix = {
    "path", parse_path_prefix, .pattern = "/[^?# ]*"};
const struct value_type type_url = {
    "http://, https:// or unix: URLs", parse_url, .size = sizeof(struct url), .is_secret = true,
    .pattern = "(https?://|unix:).+"};
const struct value_type type_one_url = {
    "http://, https:// or unix: URL", parse_url, .is_secret = true, .pattern = "(https?://|unix:).+"};
const struct value_type type_webhook_secret = {
    "whsec_ secrets", parse_webhook_secret, print_secrets, .size = sizeof(struct str),
    .is_secret = true, .pattern = "whsec_.+"};
const struct value_type type_host = {
    "HOST, HOST:PORT or *.DOMAIN", parse_host, .size = sizeof(struct str)};
const struct value_type type_server_name = {"host name", .parse = parse_server_name, .is_text = true};
const struct value_type type_text = {"text", parse_text, print_texts, .size = sizeof(struct str)};
const struct value_type type_field_prefix = {"names and values", .parse = parse_field_prefix};
const struct value_type type_field_value = {
    "names and values", .parse = parse_field_value, .is_secret = true};
/* clang-format on */
