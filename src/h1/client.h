/* Our end of an HTTP/1 connection to an upstream. */
#pragma once

#include "stream/codec.h"

extern const struct protocol h1_protocol;
