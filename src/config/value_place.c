/* Reads names, file paths, socket addresses, host rules, and the URLs of Redis and of a parent. */
#include "config/value.h"

#include "base/list.h"
#include "config/config.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

enum {
    MAX_NAME_LENGTH = 255,
    DNS_PORT = 53,
    REDIS_PORT = 6379,
    SENTINEL_PORT = 26379,
};

/* Skips `prefix`, in any case, if `text` starts with it. */
static bool take_prefix(struct str *text, struct str prefix)
{
    if (text->len < prefix.len || !str_equal_nocase((struct str){text->ptr, prefix.len}, prefix)) {
        return false;
    }
    *text = str_skip(*text, prefix.len);
    return true;
}

static bool parse_name(const struct value_input *input, void *value)
{
    for (const char *c = input->text; *c != '\0'; c++) {
        if (iscntrl((unsigned char)*c)) {
            return error_set(input->error, "a name cannot hold control characters");
        }
    }
    *(const char **)value = input->text;
    return (input->text[0] != '\0' && strlen(input->text) <= MAX_NAME_LENGTH) ||
           error_set(input->error, "a name has 1 to %d bytes", MAX_NAME_LENGTH);
}

static bool parse_secret(const struct value_input *input, void *value)
{
    *(const char **)value = input->text;
    return true;
}

static bool parse_file(const struct value_input *input, void *value)
{
    const char *slash = input->file && input->text[0] != '/' ? strrchr(input->file, '/') : NULL;
    struct str directory =
        slash ? (struct str){input->file, (size_t)(slash + 1 - input->file)} : STR("");
    char path[PATH_MAX];
    if (strchr(input->text, '\n')) {
        return error_set(input->error, "expected the path of a file, not its contents");
    }
    if (snprintf(path, sizeof path, "%.*s%s", STR_ARGS(directory), input->text) >= PATH_MAX) {
        return error_set(input->error, "the path is too long");
    }
    *(const char **)value = value_copy(input, str_from(path));
    return *(const char **)value != NULL;
}

static bool parse_listen_address(const struct value_input *input, void *value)
{
    struct listener_config *listener = CONTAINER_OF(value, struct listener_config, name);
    struct str name = str_from(input->text);
    char text[ADDRESS_TEXT_SIZE];
    listener->address = (struct address){0};
    listener->systemd_name = NULL;
    struct str scheme = STR("systemd:");
    if (take_prefix(&name, scheme)) {
        if (name.len == 0 || strchr(name.ptr, ':')) {
            return error_set(input->error, "expected systemd:NAME, with a FileDescriptorName");
        }
        listener->systemd_name = name.ptr;
        char *canonical = value_copy(input, str_from(input->text));
        listener->name = canonical ? memcpy(canonical, scheme.ptr, scheme.len) : NULL;
        return canonical != NULL;
    }
    if (!address_parse(&listener->address, input->text, input->error)) {
        return false;
    }
    listener->name = value_copy(input, str_from(address_format(&listener->address, text)));
    return listener->name != NULL;
}

static bool parse_socket_path(const struct value_input *input, void *value)
{
    struct address address;
    char text[ADDRESS_TEXT_SIZE];
    if (!str_starts_with_nocase(str_from(input->text), STR("unix:"))) {
        return error_set(input->error, "expected unix:PATH, since only a file's mode guards it");
    }
    if (!address_parse(&address, input->text, input->error)) {
        return false;
    }
    *(const char **)value = value_copy(input, str_from(address_format(&address, text)));
    return *(const char **)value != NULL;
}

static bool parse_cidr(const struct value_input *input, void *value)
{
    return cidr_parse(value, input->text, input->error);
}

static bool parse_name_server(const struct value_input *input, void *value)
{
    struct address *server = value;
    struct cidr plain_ip;
    if (cidr_parse(&plain_ip, input->text, input->error) &&
        address_from_ip(server, input->text, DNS_PORT)) {
        return true;
    }
    return (address_parse(server, input->text, input->error) && server->any.sa_family != AF_UNIX) ||
           error_set(input->error, "expected an IP address, as in 10.0.0.2 or 127.0.0.1:5353");
}

/* Empty text leaves `decoded` unset. */
static bool percent_decode(const struct value_input *input, struct str text, const char **decoded)
{
    char *copy = value_copy(input, text);
    if (!copy) {
        return false;
    }
    char *out = copy;
    for (const char *in = copy; *in != '\0'; in++, out++) {
        *out = *in;
        if (*in == '%') {
            bool is_hex = isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
            *out = (char)(is_hex ? strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : 0);
            if (*out == '\0') {
                return error_set(input->error, "write a %% in the user or password as %%25");
            }
            in += 2;
        }
    }
    *out = '\0';
    *decoded = text.len > 0 ? copy : NULL;
    return true;
}

/* As for redis-cli, a single word before the @ is the password. */
static bool take_credentials(const struct value_input *input, struct str *rest,
                             struct fleet_settings *fleet)
{
    const char *at = memrchr(rest->ptr, '@', rest->len);
    if (!at || rest->ptr[0] == '/') {
        return true;
    }
    struct str password = {rest->ptr, (size_t)(at - rest->ptr)};
    *rest = str_skip(*rest, password.len + 1);
    struct str user = memchr(password.ptr, ':', password.len) ? str_cut(&password, ':') : STR("");
    return percent_decode(input, user, &fleet->user) &&
           percent_decode(input, password, &fleet->password);
}

static bool parse_database(const struct value_input *input, struct str text, int *database)
{
    int64_t number = 0;
    if (text.len > 0 && (!str_to_count(text, &number) || number > INT_MAX)) {
        return error_set(input->error, "expected a database number and nothing else at the end, "
                                       "as in redis://HOST/0 or unix:/PATH?db=0");
    }
    *database = (int)number;
    return true;
}

static bool parse_redis_socket(const struct value_input *input, struct str rest,
                               struct fleet_settings *fleet)
{
    if (take_prefix(&rest, STR("//")) && !take_credentials(input, &rest, fleet)) {
        return false;
    }
    struct str path = str_cut(&rest, '?');
    if (!str_starts_with(path, STR("/")) || path.len >= sizeof((struct sockaddr_un){0}.sun_path)) {
        return error_set(input->error,
                         "expected unix:/PATH, with a path short enough for a socket");
    }
    fleet->server.scheme = SCHEME_UNIX;
    memcpy(fleet->server.host, path.ptr, path.len);
    take_prefix(&rest, STR("db="));
    return parse_database(input, rest, &fleet->database);
}

static bool parse_redis_server(const struct value_input *input, struct str rest,
                               struct fleet_settings *fleet)
{
    if (!take_credentials(input, &rest, fleet)) {
        return false;
    }
    /* Sentinel can supply the host, so whether one is missing shows only later. */
    struct str host = str_cut(&rest, '/');
    const char *problem = host.len > 0 ? origin_parse(&fleet->server, SCHEME_HTTP, host) : NULL;
    if (problem) {
        return error_set(input->error, "%s; expected redis://[USER:PASSWORD@]HOST[:PORT][/DB]",
                         problem);
    }
    if (!fleet->server.has_port) {
        fleet->server.port = REDIS_PORT;
    }
    return parse_database(input, rest, &fleet->database);
}

static bool parse_redis_url(const struct value_input *input, void *value)
{
    struct fleet_settings *fleet = CONTAINER_OF(value, struct fleet_settings, url);
    struct str rest = str_from(input->text);
    fleet->url = input->text;
    fleet->enabled = true;
    fleet->secure = take_prefix(&rest, STR("rediss://"));
    if (fleet->secure || take_prefix(&rest, STR("redis://"))) {
        return parse_redis_server(input, rest, fleet);
    }
    if (take_prefix(&rest, STR("unix:"))) {
        return parse_redis_socket(input, rest, fleet);
    }
    return error_set(input->error, "expected redis://HOST[:PORT][/DB], rediss://... or unix:/PATH");
}

static bool parse_sentinel(const struct value_input *input, void *value)
{
    struct origin *sentinel = value;
    const char *problem = origin_parse(sentinel, SCHEME_HTTP, str_from(input->text));
    if (!sentinel->has_port) {
        sentinel->port = SENTINEL_PORT;
    }
    return !problem || error_set(input->error, "%s; expected HOST or HOST:PORT", problem);
}

static bool parse_host_rule(const struct value_input *input, void *value)
{
    const char *problem = host_rule_parse(value, input->text);
    return !problem || error_set(input->error,
                                 "%s; expected HOST, HOST:PORT, \"*.DOMAIN\" or a range such as "
                                 "10.0.0.0/8",
                                 problem);
}

static bool take_login(const struct value_input *input, struct str *rest,
                       struct parent_proxy *proxy)
{
    const char *at = memrchr(rest->ptr, '@', rest->len);
    if (!at) {
        return true;
    }
    struct str password = {rest->ptr, (size_t)(at - rest->ptr)};
    *rest = str_skip(*rest, password.len + 1);
    if (password.len >= PARENT_LOGIN_SIZE) {
        return error_set(input->error, "the login is too long");
    }
    proxy->user = proxy->password = "";
    struct str user = str_cut(&password, ':');
    return (user.len == 0 || percent_decode(input, user, &proxy->user)) &&
           (password.len == 0 || percent_decode(input, password, &proxy->password));
}

const struct parent_proxy *config_parse_parent(struct arena *arena, const char *url,
                                               struct error *error)
{
    struct parent_proxy *proxy = arena_alloc(arena, 1, sizeof *proxy);
    struct str rest = str_from(url);
    const char *problem = NULL;
    if (!proxy) {
        error_set(error, "out of memory");
        return NULL;
    }
    if (!take_prefix(&rest, STR("http://"))) {
        problem = "retryd speaks only plain HTTP to a parent";
    } else if (!take_login(&(struct value_input){.arena = arena, .error = error}, &rest, proxy)) {
        return NULL;
    } else {
        problem = origin_parse(&proxy->server, SCHEME_HTTP, str_cut(&rest, '/'));
    }
    if (problem || rest.len > 0) {
        error_set(error, "%s; expected http://[USER:PASSWORD@]HOST[:PORT]",
                  problem ? problem : "a proxy has no path");
        return NULL;
    }
    return proxy;
}

static bool parse_parent_url(const struct value_input *input, void *value)
{
    struct parent_settings *parent = value;
    parent->secure = parent->plain = config_parse_parent(input->arena, input->text, input->error);
    return parent->secure != NULL;
}

/* clang-format off */
const struct value_type type_name = {"name", parse_name, .is_text = true};
const struct value_type type_secret = {"text", parse_secret, .is_text = true, .is_secret = true};
const struct value_type type_file = {"file", parse_file, .is_text = true, .is_secret = true};
const struct value_type type_listen_address = {
    "IP:PORT, unix:PATH or systemd:NAME", parse_listen_address,
    .pattern = "(unix|systemd):.+|.+:[0-9]+"};
const struct value_type type_cidr = {"IP addresses or ranges", parse_cidr, .size = sizeof(struct cidr)};
const struct value_type type_name_server = {
    "IP or IP:PORT", parse_name_server, .size = sizeof(struct address)};
const struct value_type type_redis_url = {
    "redis://, rediss:// or unix: URL", parse_redis_url, .is_text = true, .is_secret = true,
    .pattern = "rediss?://.*|unix:.+"};
const struct value_type type_sentinel = {
    "HOST or HOST:PORT", parse_sentinel, .size = sizeof(struct origin), .is_secret = true};
const struct value_type type_socket_path = {
    "unix:PATH", parse_socket_path, .is_text = true, .pattern = "unix:.+"};
const struct value_type type_parent_url = {
    "http:// URL", parse_parent_url, .is_secret = true, .pattern = "http://.+"};
const struct value_type type_host_rule = {
    "HOST, HOST:PORT, *.DOMAIN or IP range", parse_host_rule, .size = sizeof(struct host_rule)};
/* clang-format on */
