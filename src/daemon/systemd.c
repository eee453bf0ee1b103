/* Readiness, the watchdog and socket activation. */
#include "daemon/systemd.h"

#include "base/time.h"

#include <stddef.h>

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>

void systemd_notify(const char *state)
{
    sd_notify(0, state);
}

int64_t systemd_watchdog_period_us(void)
{
    uint64_t limit_us = 0;
    return sd_watchdog_enabled(0, &limit_us) > 0 ? (int64_t)(limit_us / 2) : NEVER_US;
}

int systemd_sockets(char ***names)
{
    *names = NULL;
    int count = sd_listen_fds_with_names(0, names);
    return count > 0 ? count : 0;
}

#else

void systemd_notify(const char *state)
{
    (void)state;
}

int64_t systemd_watchdog_period_us(void)
{
    return NEVER_US;
}

int systemd_sockets(char ***names)
{
    *names = NULL;
    return 0;
}

#endif
