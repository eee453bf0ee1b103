/* Opens listening sockets. */
#pragma once

#include "base/address.h"

/* A non-blocking descriptor, or -1. A Unix socket file that nothing listens on is replaced. */
int listen_open(const struct address *address, struct error *error);

/* The same, for a Unix socket whose file has mode 600 from its first instant. */
int listen_open_private(const struct address *address, struct error *error);

/* Readies a listening socket that another process opened. False if it is not one. */
bool listen_adopt(int fd);
