/* Tells the segments of a path that name a route from those that name one thing on it. */
#pragma once

#include "base/str.h"

/*
 * Whether a segment looks like a number, a date, a UUID, a random token or a name that holds one.
 * Words with digits in them, such as "v2beta1", "oauth2" and "base64", do not.
 */
bool segment_is_id(struct str segment);
