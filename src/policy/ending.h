/* The ways in which a call ends. Each lets go of all that the call no longer needs. */
#pragma once

#include "policy/turn.h"

/* Ends the call with no response: it leaves every queue, and cancels every attempt. */
enum step ending_fail(struct retry *retry, enum stop stop, struct turn *turn);

/* Ends the call with `last`, which may be a response. */
enum step ending_settle(struct retry *retry, enum stop stop, struct turn *turn);

/* Fails the call as timed out, for the deadline or because the client has left. */
enum step ending_expire(struct retry *retry, enum stop stop, struct turn *turn);
