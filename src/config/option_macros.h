/* Shorthand for the rows of the option tables. */
#pragma once

#include "config/config.h"

#define YEAR_US (8760.0 * 3600 * SECOND_US)
#define KIB 1024.0
#define MIB (1024 * KIB)
#define TIB (MIB * MIB)
#define MANY 1e9

/* clang-format off */
#define AT(owner, member) .offset = offsetof(struct owner, member), .size = sizeof(((struct owner *)0)->member)
#define BOOLEAN(text) .type = &type_boolean, .initial = (text)
#define BOUNDED(kind, text, low, high) .type = &(kind), .initial = (text), .min = (low), .max = (high)
#define DURATION(text, low) BOUNDED(type_duration, text, low, YEAR_US)
#define TIMEOUT(text) BOUNDED(type_timeout, text, 0, YEAR_US)
#define CHOICE(text, names) .type = &type_choice, .initial = (text), .choices = (names)
#define LIST(kind, text) .shape = SHAPE_LIST, .type = &(kind), .initial = (text)
#define SECTION(options) .shape = SHAPE_SECTION, .children = (options)
/* clang-format on */
