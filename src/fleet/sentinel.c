/* Keeps one sentinel's word on the primary up to date, and logs when it has none to give. */
#include "fleet/sentinel.h"

#include "observe/log.h"

#include <stdio.h>

#define ASK_EVERY_US SECOND_US

static void note_unusable(struct sentinel *sentinel, const struct link_fault *fault)
{
    sentinel->state = SENTINEL_UNUSABLE;
    if (link_fault_is_news(&sentinel->logged, fault)) {
        LOG(LEVEL_WARN, "fleet sentinel unusable", LOG_TEXT("sentinel", sentinel->address->host),
            LOG_NUMBER("port", sentinel->address->port),
            LOG_TEXT("master", sentinel->settings->sentinel.master),
            LOG_TEXT("cause", fault->cause));
    }
}

static void note_claim(struct sentinel *sentinel, const struct origin *server)
{
    if (sentinel->state == SENTINEL_UNUSABLE) {
        LOG(LEVEL_INFO, "fleet sentinel back", LOG_TEXT("sentinel", sentinel->address->host),
            LOG_NUMBER("port", sentinel->address->port));
    }
    sentinel->state = SENTINEL_USABLE;
    sentinel->claim = (struct claim){*server, sentinel->epoch};
    sentinel->logged = (struct link_fault){0};
    sentinel->failures = 0;
}

/*
 * A sentinel that wants no login refuses one and serves on, so an error here decides nothing. One
 * that is full or in protected mode gives its reason in place of the first reply, and closes.
 */
static void note_if_turned_away(struct sentinel *sentinel, const redisReply *reply)
{
    if (resp_is_error(reply, "DENIED") || resp_is_error(reply, "ERR max number of clients")) {
        link_refuse(&sentinel->link, reply->str);
    }
}

static bool on_logged_in(struct command *command, const redisReply *reply)
{
    if (reply != NULL) {
        note_if_turned_away(CONTAINER_OF(command, struct sentinel, login), reply);
    }
    return true;
}

/* The facts are names and values in turn. A sentinel that keeps them back counts as the oldest. */
static int64_t epoch_in(const redisReply *facts)
{
    const char *value = NULL;
    for (size_t i = 0; (value = resp_text_at(facts, i + 1)) != NULL; i += 2) {
        const char *name = resp_text_at(facts, i);
        int64_t epoch = 0;
        if (name != NULL && strcmp(name, "config-epoch") == 0 &&
            str_to_count(str_from(value), &epoch)) {
            return epoch;
        }
    }
    return 0;
}

static bool on_facts(struct command *command, const redisReply *reply)
{
    struct sentinel *sentinel = CONTAINER_OF(command, struct sentinel, facts);
    if (reply != NULL) {
        note_if_turned_away(sentinel, reply);
        sentinel->epoch = epoch_in(reply);
    }
    return true;
}

static bool parse_location(const redisReply *reply, struct origin *server)
{
    const char *host = resp_text_at(reply, 0);
    const char *port = resp_text_at(reply, 1);
    if (host == NULL || port == NULL) {
        return false;
    }
    char text[ORIGIN_TEXT_SIZE];
    bool ipv6 = strchr(host, ':') != NULL;
    int length = snprintf(text, sizeof text, ipv6 ? "[%s]:%s" : "%s:%s", host, port);
    return (size_t)length < sizeof text &&
           origin_parse(server, SCHEME_HTTP, str_from(text)) == NULL && server->has_port;
}

static bool on_location(struct command *command, const redisReply *reply)
{
    struct sentinel *sentinel = CONTAINER_OF(command, struct sentinel, location);
    struct origin server;
    if (reply == NULL) {
        return true;
    }
    if (resp_is_error(reply, "NOAUTH")) {
        link_refuse(&sentinel->link,
                    "authentication failed; check the user and password in fleet.sentinel");
    } else if (resp_is_error(reply, "")) {
        link_refuse(&sentinel->link, reply->str);
    } else if (reply->type == REDIS_REPLY_NIL) {
        note_unusable(sentinel, &(struct link_fault){"it watches no master of that name", true});
    } else if (parse_location(reply, &server)) {
        note_claim(sentinel, &server);
    } else {
        return false;
    }
    return true;
}

/*
 * During a failover the facts have the new epoch beside the old address, so the address is asked
 * for apart. It is asked for last, so that it is never older than the epoch.
 */
static void ask(struct sentinel *sentinel)
{
    const char *master = sentinel->settings->sentinel.master;
    link_send(&sentinel->link, &sentinel->facts,
              (const char *[]){"SENTINEL", "MASTER", master, NULL});
    link_send(&sentinel->link, &sentinel->location,
              (const char *[]){"SENTINEL", "GET-MASTER-ADDR-BY-NAME", master, NULL});
}

static void dial(struct sentinel *sentinel, const struct link_setup *setup)
{
    const struct fleet_settings *settings = sentinel->settings;
    const struct sentinel_settings *own = &settings->sentinel;
    link_open(&sentinel->link, setup, sentinel->address);
    if (own->password != NULL) {
        link_log_in(&sentinel->link, &sentinel->login, own->user, own->password);
    } else if (settings->user != NULL || settings->password != NULL) {
        link_log_in(&sentinel->link, &sentinel->login, settings->user, settings->password);
    }
    ask(sentinel);
}

void sentinel_poll(struct sentinel *sentinel, const struct link_setup *setup)
{
    struct link *link = &sentinel->link;
    if (loop_now_us() >= sentinel->next_us) {
        sentinel->next_us =
            loop_now_us() + rng_between(loop_rng(), ASK_EVERY_US * 9 / 10, ASK_EVERY_US);
        if (link->state == LINK_CLOSED) {
            dial(sentinel, setup);
        } else if (link->pending == 0) {
            ask(sentinel);
        }
    }
    if (link_poll(link) == LINK_BROKEN) {
        link_close(link);
        note_unusable(sentinel, &link->fault);
        sentinel->next_us = loop_now_us() + link_redial_delay_us(&sentinel->failures);
    }
    task_wake_at(setup->owner, sentinel->next_us);
}

void sentinel_init(struct sentinel *sentinel, const struct fleet_settings *settings,
                   const struct origin *address)
{
    *sentinel = (struct sentinel){.settings = settings,
                                  .address = address,
                                  .login.on_reply = on_logged_in,
                                  .facts.on_reply = on_facts,
                                  .location.on_reply = on_location};
}

void sentinel_fini(struct sentinel *sentinel)
{
    link_close(&sentinel->link);
}
