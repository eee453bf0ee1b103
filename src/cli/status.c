/* `retryd status`: asks a running daemon for /status, and prints it as tables or as JSON. */
#include "cli/commands.h"

#include "cli/locate.h"
#include "cli/print.h"
#include "cli/status_text.h"
#include "observe/escape.h"

#include <errno.h>
#include <event2/buffer.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 5,
    MAX_REPLY = 64 * 1024 * 1024,
};

/* False with errno set. The daemon ends its reply by closing. */
static bool exchange(int fd, const struct address *address, struct evbuffer *reply)
{
    static const char request[] = "GET /status HTTP/1.0\r\n\r\n";
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    time_t deadline = time(NULL) + PATIENCE_SECONDS;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) != 0 ||
        connect(fd, &address->any, address->length) != 0 ||
        send(fd, request, sizeof(request) - 1, MSG_NOSIGNAL) < 0) {
        return false;
    }
    while (evbuffer_get_length(reply) <= MAX_REPLY && time(NULL) <= deadline) {
        int length = evbuffer_read(reply, fd, -1);
        if (length <= 0) {
            return length == 0;
        }
    }
    errno = evbuffer_get_length(reply) > MAX_REPLY ? EMSGSIZE : ETIMEDOUT;
    return false;
}

static json_t *parse_reply(struct evbuffer *reply, struct error *error)
{
    size_t length = evbuffer_get_length(reply);
    struct str rest = {(const char *)evbuffer_pullup(reply, -1), length};
    ev_ssize_t head_length = evbuffer_search(reply, "\r\n\r\n", 4, NULL).pos;
    if (rest.ptr == NULL || head_length < 0) {
        error_set(error, "the answer is not HTTP");
        return NULL;
    }
    struct str body = str_skip(rest, (size_t)head_length);
    json_t *status = json_loadb(body.ptr, body.len, 0, NULL);
    if (json_is_array(json_object_get(status, "upstreams"))) {
        return status;
    }
    json_decref(status);
    char line[80];
    escape_bytes(str_cut(&rest, '\r'), line, sizeof line);
    error_set(error,
              "the answer is \"%s\", with no status; check admin.address and admin.allow_clients",
              line);
    return NULL;
}

static json_t *fetch_status(const struct address *address, struct error *error)
{
    json_t *status = NULL;
    struct evbuffer *reply = evbuffer_new();
    int fd = socket(address->any.sa_family, SOCK_STREAM, 0);
    if (reply != NULL && fd >= 0 && exchange(fd, address, reply)) {
        status = parse_reply(reply, error);
    } else {
        error_set(error, "%s; is retryd running, with admin.address or --admin set?",
                  strerror(errno == EAGAIN || errno == EINPROGRESS ? ETIMEDOUT : errno));
    }
    if (fd >= 0) {
        close(fd);
    }
    if (reply != NULL) {
        evbuffer_free(reply);
    }
    return status;
}

/* Without the charts' rows, which would bury the rest. */
static void print_json(json_t *status)
{
    json_t *upstreams = json_object_get(status, "upstreams");
    for (size_t i = 0; i < json_array_size(upstreams); i++) {
        json_object_del(json_array_get(upstreams, i), "history");
    }
    json_object_del(status, "history");
    json_dumpf(status, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
}

int command_status(const struct config_source *source, bool json)
{
    struct error error;
    struct address address;
    if (!locate_admin(source->admin, source->file, &address, &error)) {
        return print_failure(EXIT_USAGE, &error);
    }
    json_t *status = fetch_status(&address, &error);
    if (status == NULL) {
        char name[ADDRESS_TEXT_SIZE];
        fprintf(stderr, "retryd: no status from %s: %s\n", address_format(&address, name),
                error.text);
        return EXIT_RUNTIME;
    }
    if (json) {
        print_json(status);
    } else {
        status_print_text(status);
    }
    json_decref(status);
    return EXIT_OK;
}
