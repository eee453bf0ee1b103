/* The TCP options on each kind of socket, as the kernel reports them. */
#include "../suite.h"

#include "io/listen.h"
#include "io/socket.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum {
    NAME_SIZE = 16
};

static void read_congestion_control(int fd, char name[NAME_SIZE])
{
    ck_assert_int_eq(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){NAME_SIZE}), 0);
}

static void assert_tuned(int fd, const char *congestion_control)
{
    int no_delay = 0;
    getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, &(socklen_t){sizeof no_delay});
    ck_assert_int_ne(no_delay, 0);
    char name[NAME_SIZE];
    read_congestion_control(fd, name);
    ck_assert_str_eq(name, congestion_control);
}

static int accept_one(int listener)
{
    ck_assert_int_eq(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1), 1);
    return accept(listener, NULL, NULL);
}

START_TEST(neither_end_of_a_loopback_connection_is_paced)
{
    struct loop *loop = loop_new();
    loop_enter(loop);
    struct address address;
    address_from_ip(&address, "127.0.0.1", 0);
    int listener = listen_open(&address, &(struct error){0});
    ck_assert_int_eq(getsockname(listener, &address.any, &address.length), 0);
    struct socket dialed;
    ck_assert_int_eq(socket_connect(&dialed, &address, NULL), 0);
    int accepted = accept_one(listener);

    assert_tuned(dialed.fd, "reno");
    assert_tuned(accepted, "reno");

    close(accepted);
    socket_close(&dialed);
    close(listener);
    loop_free(loop);
}

/* The socket is never bound or connected. */
START_TEST(other_addresses_keep_the_hosts_congestion_control)
{
    struct address address;
    address_from_ip(&address, _i == 0 ? "0.0.0.0" : "192.0.2.1", 80);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char usual[NAME_SIZE];
    read_congestion_control(fd, usual);
    socket_tune(fd, &address);
    assert_tuned(fd, usual);
    close(fd);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, neither_end_of_a_loopback_connection_is_paced);
    tcase_add_loop_test(tests, other_addresses_keep_the_hosts_congestion_control, 0, 2);
}
