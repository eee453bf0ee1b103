/* Where a command finds a running daemon: by a flag, else in its file, else at the usual place. */
#pragma once

#include "base/address.h"

/* Where the shipped unit has the control socket. */
#define SHIPPED_SOCKET "unix:/run/retryd/control.sock"

/* `flag` is the value of --admin or --control, and `file` that of -c. Either may be NULL. */
bool locate_admin(const char *flag, const char *file, struct address *address, struct error *error);
bool locate_control(const char *flag, const char *file, struct address *address,
                    struct error *error);
