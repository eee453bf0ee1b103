/*
 * Linux sizes a receive buffer by how fast it is read. A large body is at first read in one burst,
 * into the buffers on its way out, so the kernel grants megabytes even if the final reader has
 * stalled, and the sender then fills them.
 *
 * So the buffer is held at its first size until more has been read than those buffers can take.
 * That is done only on a short path, where a small window costs next to no time.
 */
#include "io/autotune.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <sys/param.h>

enum {
    SHORT_PATH_US = 500,
    HELD_KIB = 2048,
};

static bool is_on_short_path(int fd)
{
    struct tcp_info info = {0};
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           info.tcpi_min_rtt < SHORT_PATH_US;
}

/* It fails before Linux 5.14, and leaves alone the sizes that a socket unit has set. */
static bool hold(int fd)
{
    int locks = 0;
    return getsockopt(fd, SOL_SOCKET, SO_BUF_LOCK, &locks, &(socklen_t){sizeof locks}) == 0 &&
           locks == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_BUF_LOCK, &(int){SOCK_RCVBUF_LOCK}, sizeof(int)) == 0;
}

void autotune_note_read(struct autotune *autotune, int fd, size_t count)
{
    if (autotune->read_kib == 0) {
        autotune->read_kib = is_on_short_path(fd) && hold(fd) ? 1 : HELD_KIB;
    }
    if (autotune->read_kib == HELD_KIB) {
        return;
    }
    autotune->read_kib = (uint16_t)MIN(autotune->read_kib + count / 1024, HELD_KIB);
    if (autotune->read_kib == HELD_KIB) {
        setsockopt(fd, SOL_SOCKET, SO_BUF_LOCK, &(int){0}, sizeof(int));
    }
}
