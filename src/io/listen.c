/* Opens listening sockets, and gives them the options that accepted sockets inherit. */
#include "io/listen.h"

#include "io/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel lowers it to net.core.somaxconn. */
enum {
    BACKLOG = 65535
};

static int open_socket(const struct address *address)
{
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static void turn_on(int fd, int level, int option)
{
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

static void remove_if_dead(const struct address *address)
{
    struct stat file;
    if (lstat(address->local.sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) {
        return;
    }
    int probe = open_socket(address);
    if (probe < 0) {
        return;
    }
    if (connect(probe, &address->any, address->length) != 0 && errno == ECONNREFUSED) {
        unlink(address->local.sun_path);
    }
    close(probe);
}

static bool bind_and_listen(int fd, const struct address *address)
{
    if (address->any.sa_family == AF_UNIX) {
        remove_if_dead(address);
    } else {
        turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    }
    if (address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr)) {
        /* So that [::] and 0.0.0.0 can share a port, each with its own allow_clients. */
        turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    }
    return bind(fd, &address->any, address->length) == 0 && listen(fd, BACKLOG) == 0 &&
           listen_adopt(fd);
}

/* Linux gives the file that bind makes the mode of the socket itself, less the umask. */
static int open_listener(const struct address *address, bool private, struct error *error)
{
    int fd = open_socket(address);
    if (fd >= 0 && (!private || fchmod(fd, S_IRUSR | S_IWUSR) == 0) &&
        bind_and_listen(fd, address)) {
        return fd;
    }
    int code = errno;
    char text[ADDRESS_TEXT_SIZE];
    error_set(error, "cannot listen on %s: %s", address_format(address, text), strerror(code));
    if (fd >= 0) {
        close(fd);
    }
    return -1;
}

int listen_open(const struct address *address, struct error *error)
{
    return open_listener(address, false, error);
}

int listen_open_private(const struct address *address, struct error *error)
{
    return open_listener(address, true, error);
}

bool listen_adopt(int fd)
{
    int listening = 0;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
    struct address own = {.length = sizeof own.local};
    getsockname(fd, &own.any, &own.length);
    /* Accepted sockets inherit the options, which saves calls on each. */
    socket_tune(fd, &own);
    return listening && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}
