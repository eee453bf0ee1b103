/* The connection to Redis, on hiredis. */
#include "fleet/link.h"

#include <hiredis/adapters/libevent.h>
#include <stdio.h>

/* hiredis 0.14 has no timeouts of its own for asynchronous connections. */
#define LONGEST_SILENCE_US SECOND_US

static void break_link(struct link *link, const char *cause)
{
    if (link->state != LINK_BROKEN && link->state != LINK_CLOSED) {
        link->state = LINK_BROKEN;
        (void)snprintf(link->cause, sizeof link->cause, "%s", cause);
        task_wake(link->owner);
    }
}

static void note_refusal(struct link *link, const char *cause)
{
    link->refused |= link->state != LINK_BROKEN;
    break_link(link, cause);
}

/* Inside a callback, hiredis puts the freeing off until that returns. */
static void hang_up(struct link *link)
{
    redisAsyncContext *redis = link->redis;
    link->redis = NULL;
    if (redis != NULL) {
        redisAsyncFree(redis);
    }
}

static void expect_reply(struct link *link)
{
    if (link->pending++ == 0) {
        link->silent_since_us = loop_now_us();
        task_wake_at(link->owner, link->silent_since_us + LONGEST_SILENCE_US);
    }
}

/* `status` is what hiredis returned for a command. True if the command was queued. */
static bool note_queued(struct link *link, int status)
{
    if (status == REDIS_OK) {
        expect_reply(link);
    } else {
        break_link(link, "a command could not be queued");
    }
    return status == REDIS_OK;
}

static struct link *note_reply(const redisAsyncContext *redis)
{
    struct link *link = redis->data;
    link->pending--;
    link->silent_since_us = loop_now_us();
    return link;
}

static bool is_error(const redisReply *reply)
{
    return reply != NULL && reply->type == REDIS_REPLY_ERROR;
}

/* Redis's errors about a login all mention AUTH or a password. */
static bool is_about_login(const struct link *link, const char *error)
{
    const char *password = link->settings->password;
    if (password != NULL && password[0] != '\0' && strstr(error, password) != NULL) {
        return true;
    }
    /* The error of protected mode advises a password, but it comes whatever is sent. */
    return !str_starts_with(str_from(error), STR("DENIED")) &&
           (strcasestr(error, "auth") != NULL || strcasestr(error, "pass") != NULL);
}

/* An error about the login may quote the password, so it is never shown. Any other is. */
static void note_greeting_error(struct link *link, const char *error)
{
    note_refusal(link, is_about_login(link, error)
                           ? "authentication failed; check the user and password in fleet.redis"
                           : error);
}

static void on_logged_in(redisAsyncContext *redis, void *answer, void *context)
{
    (void)context;
    const redisReply *reply = answer;
    struct link *link = note_reply(redis);
    if (is_error(reply)) {
        note_greeting_error(link, reply->str);
    }
}

static void on_selected(redisAsyncContext *redis, void *answer, void *context)
{
    (void)context;
    const redisReply *reply = answer;
    struct link *link = note_reply(redis);
    if (is_error(reply)) {
        note_refusal(link, reply->str);
    }
}

static void on_loaded(redisAsyncContext *redis, void *answer, void *context)
{
    (void)context;
    const redisReply *reply = answer;
    struct link *link = note_reply(redis);
    if (reply == NULL || link->state != LINK_GREETING) {
        return;
    }
    if (reply->type != REDIS_REPLY_STRING || (size_t)reply->len != sizeof link->digest - 1) {
        note_refusal(link, is_error(reply) ? reply->str : "unexpected reply");
        /* This may be no Redis at all, and hiredis aborts on a reply that nothing asked for. */
        hang_up(link);
        return;
    }
    memcpy(link->digest, reply->str, sizeof link->digest);
    link->state = LINK_READY;
    task_wake(link->owner);
}

static void greet(struct link *link)
{
    const struct fleet_settings *settings = link->settings;
    redisAsyncContext *redis = link->redis;
    link->state = LINK_GREETING;
    if (settings->user != NULL) {
        note_queued(link, redisAsyncCommand(redis, on_logged_in, NULL, "AUTH %s %s", settings->user,
                                            settings->password != NULL ? settings->password : ""));
    } else if (settings->password != NULL) {
        note_queued(link,
                    redisAsyncCommand(redis, on_logged_in, NULL, "AUTH %s", settings->password));
    }
    if (settings->database != 0) {
        note_queued(link,
                    redisAsyncCommand(redis, on_selected, NULL, "SELECT %d", settings->database));
    }
    note_queued(link, redisAsyncCommand(redis, on_loaded, NULL, "SCRIPT LOAD %s", link->script));
}

/* The link is broken only when no address is left to try. */
static void abandon_address(struct link *link, const char *cause)
{
    if (link->next_address == link->lookup.count) {
        break_link(link, cause);
    }
    task_wake(link->owner);
}

/* After a failure here, and after on_disconnected, hiredis frees the context by itself. */
static void on_connected(const redisAsyncContext *redis, int status)
{
    struct link *link = redis->data;
    if (status != REDIS_OK) {
        link->redis = NULL;
        abandon_address(link, redis->c.errstr);
    } else if (link->state == LINK_CONNECTING) {
        greet(link);
    }
}

/* A full Redis says so and closes. On a Unix socket our write then fails before hiredis reads. */
static void read_last_error(struct link *link, int fd)
{
    char line[LINK_CAUSE_SIZE] = "";
    if (recv(fd, line, sizeof line - 1, MSG_DONTWAIT) > 0 && line[0] == '-') {
        line[strcspn(line, "\r\n")] = '\0';
        note_greeting_error(link, line + 1);
    }
}

static void on_disconnected(const redisAsyncContext *redis, int status)
{
    (void)status;
    struct link *link = redis->data;
    link->redis = NULL;
    if (link->state == LINK_GREETING) {
        read_last_error(link, redis->c.fd);
    }
    break_link(link, redis->c.errstr);
}

static void dial_next_address(struct link *link)
{
    const struct origin *server = &link->settings->server;
    const struct address *address = &link->lookup.addresses[link->next_address++];
    char ip[ADDRESS_TEXT_SIZE];
    link->silent_since_us = loop_now_us();
    link->redis = server->scheme == SCHEME_UNIX
                      ? redisAsyncConnectUnix(server->host)
                      : redisAsyncConnect(address_format_ip(address, ip), server->port);
    if (link->redis == NULL || link->redis->err != 0) {
        abandon_address(link, link->redis != NULL ? link->redis->errstr : "out of memory");
        hang_up(link);
        return;
    }
    link->redis->data = link;
    redisLibeventAttach(link->redis, loop_base());
    redisAsyncSetConnectCallback(link->redis, on_connected);
    redisAsyncSetDisconnectCallback(link->redis, on_disconnected);
}

void link_open(struct link *link)
{
    link->state = LINK_RESOLVING;
    link->refused = false;
    link->next_address = 0;
    link->silent_since_us = loop_now_us();
    lookup_start(&link->lookup, link->resolver, &link->settings->server, link->owner);
}

static void watch_silence(struct link *link)
{
    int64_t limit_us = link->silent_since_us + LONGEST_SILENCE_US;
    if (loop_now_us() < limit_us) {
        task_wake_at(link->owner, limit_us);
    } else if (link->state == LINK_CONNECTING) {
        abandon_address(link, "connecting timed out");
        hang_up(link);
    } else {
        break_link(link, link->state == LINK_RESOLVING ? "the name lookup timed out"
                                                       : "no reply in time");
    }
}

enum link_state link_poll(struct link *link)
{
    if (link->state == LINK_RESOLVING && link->lookup.done) {
        link->state = LINK_CONNECTING;
        if (link->lookup.count == 0) {
            break_link(link, link->lookup.cause);
        }
    }
    if (link->state == LINK_CONNECTING && link->redis == NULL) {
        dial_next_address(link);
    }
    if (link->state == LINK_RESOLVING || link->state == LINK_CONNECTING || link->pending > 0) {
        watch_silence(link);
    }
    return link->state;
}

static void send_command(struct link *link, struct command *command, const char *verb,
                         const char *script);

static void on_command_reply(redisAsyncContext *redis, void *answer, void *context)
{
    const redisReply *reply = answer;
    struct command *command = context;
    struct link *link = note_reply(redis);
    if (is_error(reply) && str_starts_with(str_from(reply->str), STR("NOSCRIPT"))) {
        /* The server's scripts were flushed. EVAL also caches it again. */
        send_command(link, command, "EVAL", link->script);
        return;
    }
    if (is_error(reply)) {
        note_refusal(link, reply->str);
    }
    if (!command->on_reply(command, link->state == LINK_READY ? reply : NULL)) {
        break_link(link, "unexpected reply");
    }
}

static void send_command(struct link *link, struct command *command, const char *verb,
                         const char *script)
{
    const char *words[4 + COMMAND_MAX_ARGUMENTS] = {verb, script, "1", command->key};
    int count = 4;
    for (int i = 0; i < COMMAND_MAX_ARGUMENTS && command->arguments[i] != NULL; i++) {
        words[count++] = command->arguments[i];
    }
    if (link->state != LINK_READY ||
        !note_queued(link, redisAsyncCommandArgv(link->redis, on_command_reply, command, count,
                                                 words, NULL))) {
        command->on_reply(command, NULL);
    }
}

void link_send(struct link *link, struct command *command)
{
    send_command(link, command, "EVALSHA", link->digest);
}

void link_close(struct link *link)
{
    if (link->state != LINK_CLOSED) {
        link->state = LINK_CLOSED;
        lookup_fini(&link->lookup);
        hang_up(link);
    }
}
