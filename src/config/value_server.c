/* Reads where the servers are that retryd itself logs in to: Redis, its sentinels and a parent. */
#include "config/value.h"

#include "base/list.h"
#include "config/config.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

enum {
    REDIS_PORT = 6379,
    SENTINEL_PORT = 26379,
};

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

/* Takes "LOGIN@" off the front of `rest`, up to the last @. False when there is none. */
static bool cut_login(struct str *rest, struct str *login)
{
    const char *at = memrchr(rest->ptr, '@', rest->len);
    if (at) {
        *login = (struct str){rest->ptr, (size_t)(at - rest->ptr)};
        *rest = str_skip(*rest, login->len + 1);
    }
    return at != NULL;
}

/* As for redis-cli, a single word before the @ is the password. */
static bool take_redis_login(const struct value_input *input, struct str *rest,
                             struct fleet_settings *fleet)
{
    struct str password;
    if (str_starts_with(*rest, STR("/")) || !cut_login(rest, &password)) {
        return true;
    }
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
    if (str_take_nocase(&rest, STR("//")) && !take_redis_login(input, &rest, fleet)) {
        return false;
    }
    struct str path = str_cut(&rest, '?');
    if (!str_starts_with(path, STR("/")) || path.len >= sizeof((struct sockaddr_un){0}.sun_path)) {
        return error_set(input->error,
                         "expected unix:/PATH, with a path short enough for a socket");
    }
    fleet->server.scheme = SCHEME_UNIX;
    memcpy(fleet->server.host, path.ptr, path.len);
    str_take_nocase(&rest, STR("db="));
    return parse_database(input, rest, &fleet->database);
}

static bool parse_redis_server(const struct value_input *input, struct str rest,
                               struct fleet_settings *fleet)
{
    if (!take_redis_login(input, &rest, fleet)) {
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
    fleet->secure = str_take_nocase(&rest, STR("rediss://"));
    if (fleet->secure || str_take_nocase(&rest, STR("redis://"))) {
        return parse_redis_server(input, rest, fleet);
    }
    if (str_take_nocase(&rest, STR("unix:"))) {
        return parse_redis_socket(input, rest, fleet);
    }
    return error_set(input->error, "expected redis://HOST[:PORT][/DB], rediss://... or unix:/PATH");
}

static bool parse_sentinel(const struct value_input *input, void *value)
{
    struct origin *sentinel = value;
    if (strpbrk(input->text, "/, ")) {
        return error_set(input->error, "expected one HOST or HOST:PORT, with no scheme");
    }
    const char *problem = origin_parse(sentinel, SCHEME_HTTP, str_from(input->text));
    if (!sentinel->has_port) {
        sentinel->port = SENTINEL_PORT;
    }
    return !problem || error_set(input->error, "%s; expected HOST or HOST:PORT", problem);
}

static bool take_parent_login(const struct value_input *input, struct str *rest,
                              struct parent_proxy *proxy)
{
    struct str password;
    if (!cut_login(rest, &password)) {
        return true;
    }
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
    if (!str_take_nocase(&rest, STR("http://"))) {
        problem = "retryd speaks only plain HTTP to a parent";
    } else if (!take_parent_login(&(struct value_input){.arena = arena, .error = error}, &rest,
                                  proxy)) {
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
const struct value_type type_redis_url = {
    "redis://, rediss:// or unix: URL", parse_redis_url, .is_text = true, .is_secret = true,
    .pattern = "rediss?://.*|unix:.+"};
const struct value_type type_sentinel = {
    "HOST or HOST:PORT", parse_sentinel, .size = sizeof(struct origin), .is_secret = true};
const struct value_type type_parent_url = {
    "http:// URL", parse_parent_url, .is_secret = true, .pattern = "http://.+"};
/* clang-format on */
