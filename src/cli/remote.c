/* Sends one request to a daemon's control socket, and reads the answer. */
#include "cli/remote.h"

#include "cli/locate.h"
#include "cli/print.h"
#include "io/buffer.h"
#include "observe/escape.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    /* The daemon writes an empty line when it has had nothing to say for a third of this. */
    PATIENCE_SECONDS = 15,
    MAX_LINE_BYTES = 64 * 1024 * 1024,
};

struct channel {
    int fd;
    struct buffer *in;
};

static const char *advice_for(int code)
{
    if (code == EACCES) {
        return "only the daemon's user and root may use it, so try sudo";
    }
    return code == EAGAIN ? "the daemon is not accepting"
                          : "is retryd running, with admin.control set? --control or -c names it";
}

static bool connect_to(struct channel *channel, const struct address *address, struct error *error)
{
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    int fd = channel->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
        connect(fd, &address->any, address->length) == 0) {
        return true;
    }
    int code = errno;
    char name[ADDRESS_TEXT_SIZE];
    return error_set(error, "cannot reach %s: %s; %s", address_format(address, name),
                     strerror(code), advice_for(code));
}

/* A failure to send is not reported, since a daemon that refuses us has left its reason to read. */
static bool send_request(const struct channel *channel, const json_t *request, struct error *error)
{
    char *text = json_dumps(request, JSON_COMPACT);
    if (!text) {
        return error_set(error, "out of memory");
    }
    size_t length = strlen(text);
    text[length] = '\n';
    send(channel->fd, text, length + 1, MSG_NOSIGNAL);
    free(text);
    return true;
}

static bool read_more(struct channel *channel, struct error *error)
{
    if (buffer_bytes(channel->in).len > MAX_LINE_BYTES || !buffer_reserve(&channel->in, BUFSIZ)) {
        return error_set(error, "a line of the answer is too long");
    }
    ssize_t count = read(channel->fd, buffer_tail(channel->in), buffer_room(channel->in));
    if (count > 0) {
        channel->in->end += (size_t)count;
        return true;
    }
    if (count < 0 && errno == EAGAIN) {
        return error_set(error, "the daemon does not answer; the command may yet take effect");
    }
    /* Stopping and continuing a process interrupts a read that has a timeout. */
    return (count < 0 && errno == EINTR) || error_set(error, "the daemon closed the connection");
}

/* Returns the next message, or NULL. */
static json_t *read_message(struct channel *channel, struct error *error)
{
    for (;;) {
        struct str rest = buffer_bytes(channel->in);
        size_t held = rest.len;
        struct str line = str_cut(&rest, '\n');
        if (line.len == held) {
            if (!read_more(channel, error)) {
                return NULL;
            }
            continue;
        }
        json_t *message = json_loadb(line.ptr, line.len, JSON_ALLOW_NUL, NULL);
        buffer_consume(&channel->in, line.len + 1);
        if (!message) {
            error_set(error, "the answer is not that of a control socket");
        }
        if (line.len > 0) {
            return message;
        }
    }
}

static bool read_ending(const json_t *message, struct error *error)
{
    const char *cause = json_string_value(json_object_get(message, "error"));
    if (cause) {
        escape_bytes(str_from(cause), error->text, sizeof error->text);
        return false;
    }
    return json_is_true(json_object_get(message, "done")) ||
           error_set(error, "the answer is not that of a control socket");
}

static bool read_answer(struct channel *channel, remote_reader *reader, void *context,
                        struct error *error)
{
    bool good = true;
    for (bool more = true; more && good;) {
        json_t *message = read_message(channel, error);
        json_t *item = json_object_get(message, "item");
        more = item != NULL;
        good = message && (more ? reader(item, context, error) : read_ending(message, error));
        json_decref(message);
    }
    return good;
}

static bool converse(const struct address *address, const json_t *request, remote_reader *reader,
                     void *context, struct error *error)
{
    struct channel channel = {0};
    bool answered = connect_to(&channel, address, error) &&
                    send_request(&channel, request, error) &&
                    read_answer(&channel, reader, context, error);
    if (channel.fd >= 0) {
        close(channel.fd);
    }
    buffer_release(&channel.in);
    buffer_free_spares();
    return answered;
}

int remote_ask(const struct remote *remote, json_t *request, remote_reader *reader, void *context)
{
    struct error error;
    struct address address = {0};
    int status = EXIT_OK;
    if (!request) {
        fputs("retryd: an argument is not UTF-8, or memory is short\n", stderr);
        status = EXIT_USAGE;
    } else if (!locate_control(remote->address, remote->file, &address, &error)) {
        status = print_failure(EXIT_USAGE, &error);
    } else if (!converse(&address, request, reader, context, &error)) {
        status = print_failure(EXIT_RUNTIME, &error);
    }
    json_decref(request);
    return status;
}
