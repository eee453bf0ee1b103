/* Reads names, file paths, socket addresses and host rules. */
#include "config/value.h"

#include "base/list.h"
#include "config/config.h"

#include <ctype.h>
#include <limits.h>

enum {
    MAX_NAME_LENGTH = 255,
    DNS_PORT = 53,
};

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
    if (str_take_nocase(&name, scheme)) {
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

/* A relative path starts where a file's does, so that a command finds it from any directory. */
static bool parse_socket_path(const struct value_input *input, void *value)
{
    struct str rest = str_from(input->text);
    if (!str_take_nocase(&rest, STR("unix:")) || rest.len == 0) {
        return error_set(input->error, "expected unix:PATH, since only a file's mode guards it");
    }
    struct value_input file = *input;
    file.text = rest.ptr;
    const char *path = NULL;
    struct address address;
    char text[sizeof "unix:" + PATH_MAX];
    if (!parse_file(&file, &path)) {
        return false;
    }
    snprintf(text, sizeof text, "unix:%s", path);
    if (!address_parse(&address, text, input->error)) {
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

static bool parse_host_rule(const struct value_input *input, void *value)
{
    const char *problem = host_rule_parse(value, input->text);
    return !problem || error_set(input->error,
                                 "%s; expected HOST, HOST:PORT, \"*.DOMAIN\" or a range such as "
                                 "10.0.0.0/8",
                                 problem);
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
const struct value_type type_socket_path = {
    "unix:PATH", parse_socket_path, .is_text = true, .pattern = "unix:.+"};
const struct value_type type_host_rule = {
    "HOST, HOST:PORT, *.DOMAIN or IP range", parse_host_rule, .size = sizeof(struct host_rule)};
/* clang-format on */
