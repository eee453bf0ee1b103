/*
 * A batch is one command about one upstream's budget. It reports the tokens earned since the last
 * one, and asks for a token for each retry that is waiting.
 */
#pragma once

#include "fleet/session.h"

/* Sends nothing when no token is earned or wanted. The upstream must be pinned and not locked. */
void batch_send(struct session *session, struct upstream *upstream);
void batch_send_all(struct session *session);
