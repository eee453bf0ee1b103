/*
 * Preloaded into a program, makes each sync wait for a test's leave.
 *
 * It sends the file's path to the Unix socket that WATCH_SYNC names, and reads one byte back: zero
 * to go on with the sync, or else the errno with which it fails.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static int ask(int fd)
{
    char link[32];
    char path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof path);

    const char *name = getenv("WATCH_SYNC");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", name ? name : "");

    unsigned char verdict = 0;
    int watcher = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (length < 0 || watcher < 0 ||
        connect(watcher, (struct sockaddr *)&address, sizeof address) != 0 ||
        send(watcher, path, (size_t)length, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(watcher, &verdict, 1, 0)) != 1) {
        abort();
    }
    close(watcher);
    return verdict;
}

static int sync_if_allowed(long call, int fd)
{
    errno = ask(fd);
    return errno ? -1 : (int)syscall(call, fd);
}

int fsync(int fd)
{
    return sync_if_allowed(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_if_allowed(SYS_fdatasync, fildes);
}
