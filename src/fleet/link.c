/* One connection to Redis, on retryd's own sockets, since Debian's hiredis has no TLS. */
#include "fleet/link.h"

#include "policy/backoff.h"

#include <limits.h>
#include <stdio.h>

#define LONGEST_DIAL_US (2 * SECOND_US)
#define LONGEST_SILENCE_US SECOND_US

enum {
    READ_SIZE = 4096
};

static const struct backoff_settings redial_backoff = {
    .strategy = STRATEGY_EXPONENTIAL,
    .jitter = JITTER_EQUAL,
    .base_us = 200 * MILLISECOND_US,
    .multiplier = 2,
    .max_us = 2 * SECOND_US,
};

static bool is_alive(const struct link *link)
{
    return link->state == LINK_DIALING || link->state == LINK_OPEN;
}

static void break_link(struct link *link, const char *cause, bool refusal)
{
    if (is_alive(link)) {
        link->state = LINK_BROKEN;
        (void)snprintf(link->fault.cause, sizeof link->fault.cause, "%s", cause);
        link->fault.refusal = refusal;
        task_wake(link->owner);
    }
}

void link_refuse(struct link *link, const char *cause)
{
    break_link(link, cause, true);
}

static void break_for_failure(struct link *link, enum failure failure, const char *cause)
{
    bool of_tls = failure == FAILURE_CERTIFICATE || failure == FAILURE_HANDSHAKE;
    char text[LINK_CAUSE_SIZE];
    (void)snprintf(text, sizeof text, "%s%s", of_tls ? "TLS: " : "", cause);
    break_link(link, text, of_tls);
}

void link_open(struct link *link, const struct link_setup *setup, const struct origin *server)
{
    *link = (struct link){
        .state = LINK_DIALING,
        .server = *server,
        .owner = setup->owner,
        .tls = setup->tls != NULL ? tls_context_hold(setup->tls) : NULL,
        .socket.fd = -1,
        .deadline_us = loop_now_us() + LONGEST_DIAL_US,
    };
    list_init(&link->commands);
    static const struct address any_first;
    struct dial_spec spec = {.endpoint = {.origin = server, .tls = link->tls},
                             .first = &any_first,
                             .version = DIAL_OTHER};
    link->dial = dial_new(&spec, setup->resolver, link->owner);
    if (link->dial == NULL) {
        break_link(link, "out of memory", false);
    }
    task_wake(link->owner);
}

static void dial_on(struct link *link)
{
    struct dial_result result;
    enum stream_status status = dial_advance(link->dial, &result);
    if (status == STREAM_AGAIN) {
        return;
    }
    if (status != STREAM_OK) {
        break_for_failure(link, result.failure, result.cause);
    } else if (!socket_move(&link->socket, result.socket)) {
        break_link(link, "out of memory", false);
    } else {
        link->state = LINK_OPEN;
        link->deadline_us = loop_now_us() + LONGEST_SILENCE_US;
    }
    dial_free(link->dial);
    link->dial = NULL;
}

void link_send(struct link *link, struct command *command, const char **words)
{
    if (is_alive(link) && !resp_write(&link->output, words)) {
        break_link(link, "out of memory", false);
    }
    if (!is_alive(link)) {
        command->on_reply(command, NULL);
        return;
    }
    if (link->pending++ == 0 && link->state == LINK_OPEN) {
        link->deadline_us = loop_now_us() + LONGEST_SILENCE_US;
    }
    list_append(&link->commands, &command->node);
    task_wake(link->owner);
}

void link_log_in(struct link *link, struct command *command, const char *user, const char *password)
{
    const char *secret = password != NULL ? password : "";
    link_send(link, command,
              user != NULL ? (const char *[]){"AUTH", user, secret, NULL}
                           : (const char *[]){"AUTH", secret, NULL});
}

static bool end_oldest_command(struct link *link, const redisReply *reply)
{
    struct command *command = CONTAINER_OF(link->commands.next, struct command, node);
    list_remove(&command->node);
    link->pending--;
    return command->on_reply(command, reply);
}

static void hand_out_replies(struct link *link)
{
    redisReply *reply = NULL;
    while (link->state == LINK_OPEN && (reply = resp_next(&link->reader)) != NULL) {
        link->answered = true;
        link->deadline_us = loop_now_us() + LONGEST_SILENCE_US;
        if (link->pending == 0 || !end_oldest_command(link, reply)) {
            link_refuse(link, "unexpected reply");
        }
        freeReplyObject(reply);
    }
    if (link->reader.problem != NULL) {
        break_link(link, link->reader.problem, false);
    }
}

/* In TLS 1.3, a server refuses a client's certificate only after the handshake seems done. */
static void note_end(struct link *link)
{
    const char *cause = NULL;
    if (link->tls != NULL && tls_failure(link->socket.tls, &cause) == FAILURE_CERTIFICATE) {
        break_for_failure(link, FAILURE_CERTIFICATE, cause);
    } else if (link->tls == NULL && !link->answered) {
        break_link(link, "closed before any reply; if the server speaks TLS, use rediss://", false);
    } else {
        break_link(link, "the connection was closed", false);
    }
}

static void read_replies(struct link *link)
{
    char bytes[READ_SIZE];
    ssize_t count = 0;
    while (link->state == LINK_OPEN &&
           (count = socket_read(&link->socket, bytes, sizeof bytes)) != IO_AGAIN) {
        if (count > 0) {
            resp_feed(&link->reader, (struct str){bytes, (size_t)count});
            hand_out_replies(link);
        } else {
            note_end(link);
        }
    }
}

static bool write_commands(struct link *link)
{
    ssize_t count = 0;
    while (link->output != NULL &&
           (count = socket_write(&link->socket, buffer_bytes(link->output), false)) > 0) {
        buffer_consume(&link->output, (size_t)count);
    }
    return count != IO_FAILED;
}

static void watch_deadline(struct link *link)
{
    if (loop_now_us() < link->deadline_us) {
        task_wake_at(link->owner, link->deadline_us);
    } else if (link->state == LINK_DIALING) {
        char cause[LINK_CAUSE_SIZE];
        (void)snprintf(cause, sizeof cause, "%s timed out", dial_step_name(link->dial));
        break_link(link, cause, false);
    } else {
        break_link(link, "no reply in time", false);
    }
}

enum link_state link_poll(struct link *link)
{
    if (link->state == LINK_DIALING) {
        dial_on(link);
    }
    if (link->state == LINK_OPEN) {
        /* A server that turns a client away says why and closes, so a read follows a failure. */
        bool written = write_commands(link);
        read_replies(link);
        if (!written) {
            note_end(link);
        }
    }
    if (link->state == LINK_DIALING || (link->state == LINK_OPEN && link->pending > 0)) {
        watch_deadline(link);
    }
    return link->state;
}

void link_close(struct link *link)
{
    if (link->state == LINK_CLOSED) {
        return;
    }
    link->state = LINK_CLOSED;
    dial_free(link->dial);
    if (link->socket.fd >= 0) {
        socket_close(&link->socket);
    }
    tls_context_free(link->tls);
    buffer_release(&link->output);
    resp_reset(&link->reader);
    while (link->pending > 0) {
        end_oldest_command(link, NULL);
    }
}

/* A server that is down fails in many ways, and only a refusal gives the reader something to do. */
bool link_fault_is_news(struct link_fault *logged, const struct link_fault *fault)
{
    bool news =
        logged->cause[0] == '\0' || (fault->refusal && strcmp(fault->cause, logged->cause) != 0);
    if (news) {
        *logged = *fault;
    }
    return news;
}

int64_t link_redial_delay_us(int *failures)
{
    int64_t delay_us = backoff_delay_us(&redial_backoff, *failures, 0, false, loop_rng());
    *failures += *failures < INT_MAX;
    return delay_us;
}
