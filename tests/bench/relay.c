/*
 * usage: relay PORT UPSTREAM_PORT
 * The floor for the cost benchmark: it copies bytes between loopback sockets and parses nothing.
 * It suits only small messages, since it gives up a pair of sockets on a short write.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 65536,
    BATCH = 256,
};

static int partner[MAX_DESCRIPTORS];

static int checked(int result, const char *call)
{
    if (result < 0 || result >= MAX_DESCRIPTORS) {
        perror(call);
        exit(1);
    }
    return result;
}

static int open_port(const char *port, int (*attach)(int, const struct sockaddr *, socklen_t))
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
        .sin_addr = {htonl(INADDR_LOOPBACK)},
    };
    int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    checked(attach(fd, (struct sockaddr *)&address, sizeof address), port);
    return fd;
}

static int bind_to(int fd, const struct sockaddr *address, socklen_t length)
{
    return bind(fd, address, length);
}

static int connect_to(int fd, const struct sockaddr *address, socklen_t length)
{
    return connect(fd, address, length);
}

static void watch(int poller, int fd, int other)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    checked(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    partner[fd] = other;
}

static void pass_on(int fd)
{
    static char bytes[16384];
    ssize_t count = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count <= 0 || send(partner[fd], bytes, count, MSG_DONTWAIT | MSG_NOSIGNAL) != count) {
        /* The partner then reads an end of its own, and follows. */
        shutdown(partner[fd], SHUT_RDWR);
        if (partner[fd] >= 0) {
            partner[partner[fd]] = -1;
        }
        close(fd);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: relay PORT UPSTREAM_PORT\n", stderr);
        return 2;
    }
    int poller = checked(epoll_create1(0), "epoll_create1");
    int listener = open_port(argv[1], bind_to);
    checked(listen(listener, 4096), "listen");
    watch(poller, listener, -1);
    for (;;) {
        struct epoll_event events[BATCH];
        int count = epoll_wait(poller, events, BATCH, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd != listener) {
                pass_on(events[i].data.fd);
                continue;
            }
            int client = checked(accept(listener, NULL, NULL), "accept");
            int upstream = open_port(argv[2], connect_to);
            watch(poller, client, upstream);
            watch(poller, upstream, client);
        }
    }
}
