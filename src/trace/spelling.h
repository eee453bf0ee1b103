/* How the parts of a timeline are written in JSON, alike for a span and for a line of a tail. */
#pragma once

#include "call/timeline.h"

#include <jansson.h>

/* Any bytes, as printable ASCII. NULL when memory is short. */
json_t *spell_text(struct str text);

const char *spell_kind(enum attempt_kind kind);
const char *spell_failure(enum failure failure);

/* The address that an attempt's name led to. False when it has none. */
bool spell_peer(const struct timeline_attempt *attempt, struct address *peer);

/* What to add to a timeline's instants to have the time since the epoch. */
int64_t spell_epoch_offset_us(void);
