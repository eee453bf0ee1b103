/* The state in which attempts are under way. */
#pragma once

#include "policy/turn.h"

enum step state_attempting(struct retry *retry, struct turn *turn);
