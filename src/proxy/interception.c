/* What is learned holds for all workers, and through reloads. */
#include "proxy/interception.h"

#include "base/hash.h"
#include "intercept/memo.h"
#include "io/socket.h"
#include "observe/log.h"

#include <stdlib.h>

#define BYPASS_US (600 * SECOND_US)
#define VERIFIED_US (600 * SECOND_US)
/* Browsers, npm and Go open spare connections beside busy ones, and may close them unused. */
#define BUSY_US (10 * SECOND_US)

static struct memo bypassed; /* pairs of a client and a host that get tunnels */
static struct memo busy;     /* pairs that have had a request lately */
static struct memo verified; /* origins */
static bool transparent;

static uint64_t pair_of(const char *client_ip, const struct origin *origin)
{
    return hash_bytes(hash_bytes(hash_salt(), str_from(client_ip)), str_from(origin->host));
}

static uint64_t key_of(const struct origin *origin)
{
    return hash_combine(hash_bytes(hash_salt(), str_from(origin->host)), origin->port);
}

bool interception_applies(const struct intercept_settings *settings, const struct client *client,
                          const struct origin *origin)
{
    char ip[ADDRESS_TEXT_SIZE];
    return host_rules_match(&settings->hosts, origin) &&
           !host_rules_match(&settings->except, origin) &&
           !memo_holds(&bypassed, pair_of(socket_peer_ip(client->fd, ip), origin), loop_now_us());
}

bool interception_begin(struct client *client, const struct origin *origin,
                        const struct intercept_settings *settings)
{
    struct interception *interception = malloc(sizeof *interception);
    if (!interception) {
        return false;
    }
    *interception =
        (struct interception){.origin = *origin, .tunnel_unverified = settings->tunnel_unverified};
    interception->pair = pair_of(socket_peer_ip(client->fd, interception->client_ip), origin);
    client->interception = interception;
    return true;
}

void interception_end(struct client *client)
{
    free(client->interception);
    client->interception = NULL;
}

void interception_note_request(struct interception *interception)
{
    int64_t now_us = loop_now_us();
    if (interception->origin.scheme == SCHEME_HTTPS &&
        now_us - interception->noted_us >= SECOND_US) {
        interception->noted_us = now_us;
        memo_keep(&busy, interception->pair, now_us, now_us + BUSY_US);
    }
}

static void bypass(const struct interception *interception, const char *cause)
{
    if (!memo_keep(&bypassed, interception->pair, loop_now_us(), loop_now_us() + BYPASS_US)) {
        LOG(LEVEL_WARN, "interception off", LOG_TEXT("host", interception->origin.host),
            LOG_TEXT("client", interception->client_ip), LOG_TEXT("cause", cause));
    }
}

void interception_note_bad_handshake(const struct interception *interception,
                                     enum handshake_fault how, const char *cause)
{
    if (how == HANDSHAKE_FAILED ||
        (how == HANDSHAKE_ABANDONED && !memo_holds(&busy, interception->pair, loop_now_us()))) {
        bypass(interception, cause);
    }
}

bool interception_note_failure(const struct interception *interception, enum failure failure,
                               const char *cause)
{
    if (tls_is_demand_for_certificate(cause) || (failure == FAILURE_MALFORMED && transparent)) {
        bypass(interception, cause);
        return true;
    }
    if (failure != FAILURE_CERTIFICATE) {
        return false;
    }
    memo_keep(&verified, key_of(&interception->origin), loop_now_us(), 0);
    return interception->tunnel_unverified;
}

bool interception_is_verified(const struct interception *interception)
{
    return memo_holds(&verified, key_of(&interception->origin), loop_now_us());
}

void interception_note_verified(const struct interception *interception)
{
    memo_keep(&verified, key_of(&interception->origin), loop_now_us(), loop_now_us() + VERIFIED_US);
}

void interception_make_transparent(void)
{
    transparent = true;
    tls_allow_bare_close();
}

bool interception_is_transparent(void)
{
    return transparent;
}

void interception_break_silence(struct stream *client, const struct head *request, bool spoiled)
{
    struct outgoing go_ahead = {.status = 100, .reason = STR("Continue"), .body_length = BODY_NONE};
    struct outgoing last = {.status = 502, .reason = STR(""), .body_length = 1, .last = true};
    if (request->version == 11 || (request->version == 20 && spoiled)) {
        client->ops->write_head(client, request->version == 11 ? &go_ahead : &last);
        client->ops->flush(client);
    }
}
