/* What passes between the daemon and systemd. Without libsystemd, or outside systemd, nothing. */
#pragma once

#include <stdint.h>

enum {
    SYSTEMD_FIRST_FD = 3
};

/* Such as "READY=1". */
void systemd_notify(const char *state);

/* How often to send WATCHDOG=1; NEVER_US when there is no watchdog. */
int64_t systemd_watchdog_period_us(void);

/* Counts the sockets passed, from SYSTEMD_FIRST_FD on. The caller frees each name and `names`. */
int systemd_sockets(char ***names);
