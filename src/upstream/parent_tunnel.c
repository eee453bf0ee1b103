/* Writes a CONNECT, and peeks at the answer, so that what follows it stays in the socket. */
#include "upstream/parent_tunnel.h"

#include "h1/parse.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_REQUEST = PARENT_ENCODED_LOGIN_SIZE + 3 * ORIGIN_TEXT_SIZE,
    MAX_ANSWER = 16 * 1024,
};

static enum stream_status fail(struct parent_tunnel *tunnel, enum failure failure,
                               const char *cause)
{
    tunnel->failure = failure;
    tunnel->cause = cause;
    return STREAM_FAILED;
}

static enum stream_status fail_closed(struct parent_tunnel *tunnel)
{
    return fail(tunnel, FAILURE_UNREACHABLE, "the parent proxy closed without an answer");
}

static struct str format_request(char text[MAX_REQUEST], const struct parent *parent,
                                 const struct origin *origin)
{
    char url[ORIGIN_TEXT_SIZE];
    origin_format(origin, url);
    const char *authority = strchr(url, '/') + 2;
    bool logs_in = parent->login.len > 0;
    snprintf(text, MAX_REQUEST, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%.*s%s\r\n", authority,
             authority, logs_in ? "Proxy-Authorization: " : "", STR_ARGS(parent->login),
             logs_in ? "\r\n" : "");
    return str_from(text);
}

static enum stream_status send_request(struct parent_tunnel *tunnel, struct socket *socket,
                                       struct str request)
{
    while (tunnel->sent < request.len) {
        ssize_t count = socket_write(socket, str_skip(request, tunnel->sent), false);
        if (count <= 0) {
            return count == IO_AGAIN ? STREAM_AGAIN : fail_closed(tunnel);
        }
        tunnel->sent += (size_t)count;
    }
    return STREAM_OK;
}

static enum stream_status judge(struct parent_tunnel *tunnel, int status)
{
    if (status / 100 == 5) {
        return fail(tunnel, FAILURE_UNREACHABLE, parent_refusal(status));
    }
    tunnel->open = status / 100 == 2;
    return tunnel->open ? STREAM_OK : fail(tunnel, FAILURE_PARENT, parent_refusal(status));
}

static enum stream_status read_answer(struct parent_tunnel *tunnel, struct socket *socket)
{
    char answer[MAX_ANSWER + 1];
    ssize_t count = recv(socket->fd, answer, sizeof answer, MSG_PEEK);
    if (count <= 0) {
        return count < 0 && errno == EAGAIN ? STREAM_AGAIN : fail_closed(tunnel);
    }
    struct h1_parsed parsed = h1_parse_response((struct str){answer, (size_t)count}, MAX_ANSWER,
                                                &tunnel->scanned, H1_ASKED_HEAD);
    if (parsed.verdict == H1_INCOMPLETE) {
        return socket->hung_up ? fail_closed(tunnel) : STREAM_AGAIN;
    }
    if (parsed.verdict == H1_NO_MEMORY) {
        return fail(tunnel, FAILURE_SHORTAGE, "out of memory");
    }
    if (parsed.verdict != H1_COMPLETE) {
        return fail(tunnel, FAILURE_UNREACHABLE, "the parent proxy's answer is malformed");
    }
    int status = parsed.head->status;
    free(parsed.head);
    recv(socket->fd, answer, parsed.consumed, 0);
    if (status < 200) {
        task_yield(socket->owner);
        return STREAM_AGAIN;
    }
    return judge(tunnel, status);
}

enum stream_status parent_tunnel_advance(struct parent_tunnel *tunnel, struct socket *socket,
                                         const struct parent *parent, const struct origin *origin)
{
    char text[MAX_REQUEST];
    if (tunnel->open) {
        return STREAM_OK;
    }
    enum stream_status status = send_request(tunnel, socket, format_request(text, parent, origin));
    return status == STREAM_OK ? read_answer(tunnel, socket) : status;
}
