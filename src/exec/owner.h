/* Keeps other users of the machine off the private proxy's port. */
#pragma once

#include "base/address.h"

/* Fails on a kernel that cannot say who owns a socket. It comes before any thread starts. */
bool owner_init(struct error *error);

/* Whether the client at `peer`, accepted as `fd` over IPv4 loopback, is retryd's own user. */
bool owner_admits(int fd, const struct address *peer);
