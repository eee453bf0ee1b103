/* The greeting of a Redis server, whose commands all leave together, and runs of the script. */
#include "fleet/primary.h"

#include "fleet/script.h"

#include <stdio.h>

enum {
    WORDS_BEFORE_ARGUMENTS = 4
};

/* Redis's errors about a login all mention AUTH or a password. */
static bool is_about_login(const char *error, const char *password)
{
    if (password != NULL && password[0] != '\0' && strstr(error, password) != NULL) {
        return true;
    }
    /* The error of protected mode advises a password, but it comes whatever is sent. */
    return !str_starts_with(str_from(error), STR("DENIED")) &&
           (strcasestr(error, "auth") != NULL || strcasestr(error, "pass") != NULL);
}

/* An error about the login may quote the password, so it is never shown. Any other is. */
static bool on_logged_in(struct command *command, const redisReply *reply)
{
    struct primary *primary = CONTAINER_OF(command, struct primary, login);
    if (reply != NULL && resp_is_error(reply, "")) {
        link_refuse(&primary->link,
                    is_about_login(reply->str, primary->settings->password)
                        ? "authentication failed; check the user and password in fleet.redis"
                        : reply->str);
    }
    return true;
}

/* Whether there is a reply to look at. An error breaks the link. */
static bool has_succeeded(struct primary *primary, const redisReply *reply)
{
    if (reply != NULL && resp_is_error(reply, "")) {
        link_refuse(&primary->link, reply->str);
        return false;
    }
    return reply != NULL;
}

static bool on_selected(struct command *command, const redisReply *reply)
{
    has_succeeded(CONTAINER_OF(command, struct primary, select), reply);
    return true;
}

/* Where the user may not ask, the first write decides, since a replica is usually read-only. */
static bool on_role(struct command *command, const redisReply *reply)
{
    struct primary *primary = CONTAINER_OF(command, struct primary, role);
    if (reply == NULL || resp_is_error(reply, "NOPERM") || !has_succeeded(primary, reply)) {
        return true;
    }
    const char *role = resp_text_at(reply, 0);
    if (role != NULL && strcmp(role, "master") != 0) {
        link_refuse(&primary->link, "the server that Sentinel names is not a primary");
    }
    return role != NULL;
}

static bool on_loaded(struct command *command, const redisReply *reply)
{
    struct primary *primary = CONTAINER_OF(command, struct primary, load);
    if (!has_succeeded(primary, reply)) {
        return true;
    }
    if (reply->type != REDIS_REPLY_STRING || strlen(reply->str) != sizeof primary->digest - 1) {
        return false;
    }
    memcpy(primary->digest, reply->str, sizeof primary->digest);
    return true;
}

void primary_open(struct primary *primary, const struct link_setup *setup,
                  const struct origin *server)
{
    const struct fleet_settings *settings = primary->settings;
    struct link *link = &primary->link;
    *primary = (struct primary){.settings = settings,
                                .login.on_reply = on_logged_in,
                                .select.on_reply = on_selected,
                                .role.on_reply = on_role,
                                .load.on_reply = on_loaded};
    link_open(link, setup, server);
    if (settings->user != NULL || settings->password != NULL) {
        link_log_in(link, &primary->login, settings->user, settings->password);
    }
    if (settings->database != 0) {
        char database[STR_COUNT_SIZE];
        (void)snprintf(database, sizeof database, "%d", settings->database);
        link_send(link, &primary->select, (const char *[]){"SELECT", database, NULL});
    }
    if (settings->sentinel.master != NULL) {
        link_send(link, &primary->role, (const char *[]){"ROLE", NULL});
    }
    link_send(link, &primary->load, (const char *[]){"SCRIPT", "LOAD", fleet_script, NULL});
}

bool primary_is_ready(const struct primary *primary)
{
    return primary->link.state == LINK_OPEN && primary->digest[0] != '\0';
}

static void send_run(struct script_run *run, const char *verb, const char *script)
{
    const char *words[WORDS_BEFORE_ARGUMENTS + SCRIPT_MAX_ARGUMENTS + 1] = {verb, script, "1",
                                                                            run->key};
    memcpy(&words[WORDS_BEFORE_ARGUMENTS], run->arguments, sizeof run->arguments);
    link_send(&run->primary->link, &run->command, words);
}

static bool on_ran(struct command *command, const redisReply *reply)
{
    struct script_run *run = CONTAINER_OF(command, struct script_run, command);
    return run->on_reply(run, has_succeeded(run->primary, reply) ? reply : NULL);
}

static bool on_ran_by_digest(struct command *command, const redisReply *reply)
{
    if (reply == NULL || !resp_is_error(reply, "NOSCRIPT")) {
        return on_ran(command, reply);
    }
    /* The server's scripts were flushed. EVAL also caches it again. */
    command->on_reply = on_ran;
    send_run(CONTAINER_OF(command, struct script_run, command), "EVAL", fleet_script);
    return true;
}

void primary_run(struct primary *primary, struct script_run *run)
{
    run->primary = primary;
    run->command.on_reply = on_ran_by_digest;
    send_run(run, "EVALSHA", primary->digest);
}
