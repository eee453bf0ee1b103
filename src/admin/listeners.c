/* The curl command for each kind of listener. */
#include "admin/listeners.h"

#define EXAMPLE_URL "http://example.com/"

enum {
    QUOTED_SIZE = 4 * ADDRESS_TEXT_SIZE + 3
};

/* A socket's path may hold anything, and the command is pasted into a shell. */
static const char *quote(const char *text, char quoted[QUOTED_SIZE])
{
    char *end = stpcpy(quoted, "'");
    for (; *text != '\0'; text++) {
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    }
    stpcpy(end, "'");
    return quoted;
}

static json_t *unix_command(const char *path, const char *scheme, bool forward)
{
    char quoted[QUOTED_SIZE];
    return json_sprintf("curl -i --unix-socket %s %s://localhost/%s", quote(path, quoted), scheme,
                        forward ? " --request-target " EXAMPLE_URL " -H 'Host: example.com'" : "");
}

static json_t *command_json(const struct listener_config *config, const char *address)
{
    const char *scheme = config->tls.cert_file != NULL ? "https" : "http";
    bool forward = config->upstream == NULL;
    if (str_starts_with(str_from(address), STR("unix:"))) {
        return unix_command(address + strlen("unix:"), scheme, forward);
    }
    const char *port = strrchr(address, ':');
    struct str host = {address, (size_t)(port - address)};
    if (str_equal(host, STR("0.0.0.0")) || str_equal(host, STR("[::]"))) {
        host = address[0] == '[' ? STR("[::1]") : STR("127.0.0.1");
    }
    const char *mark = address[0] == '[' ? "'" : "";
    return json_sprintf("curl -i %s%s%s://%.*s%s%s%s%s", forward ? "-x " : "", mark, scheme,
                        (int)host.len, host.ptr, port, forward ? "" : "/", mark,
                        forward ? " " EXAMPLE_URL : "");
}

json_t *listener_json(const struct listener_config *config, const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];
    address_format(address, text);
    // clang-format off
    return json_pack("{ss ss? so}",
                     "address", text,
                     "upstream", config->upstream != NULL ? config->upstream->name : NULL,
                     "command", command_json(config, text));
    // clang-format on
}
