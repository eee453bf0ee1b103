/* Our end of an HTTP/2 connection to an upstream. */
#pragma once

#include "stream/codec.h"

extern const struct protocol h2_protocol;
