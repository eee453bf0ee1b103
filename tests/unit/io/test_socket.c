/* The TCP options on each kind of socket, as the kernel reports them. */
#include "../suite.h"

#include "io/listen.h"
#include "io/socket.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum {
    NAME_SIZE = 16,
    MIB = 1024 * 1024,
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
    int max_unsent = 0;
    getsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &max_unsent, &(socklen_t){sizeof max_unsent});
    ck_assert(max_unsent > 0 && max_unsent <= MIB);
    char name[NAME_SIZE];
    read_congestion_control(fd, name);
    ck_assert_str_eq(name, congestion_control);
}

static int accept_one(int listener)
{
    ck_assert_int_eq(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1), 1);
    return accept(listener, NULL, NULL);
}

static struct loop *loop;
static struct socket dialed;
static int accepted;

static void set_up(void)
{
    loop = loop_new();
    loop_enter(loop);
    struct address address;
    address_from_ip(&address, "127.0.0.1", 0);
    int listener = listen_open(&address, &(struct error){0});
    ck_assert_int_eq(getsockname(listener, &address.any, &address.length), 0);
    ck_assert_int_eq(socket_connect(&dialed, &address, NULL), 0);
    accepted = accept_one(listener);
    close(listener);
}

static void tear_down(void)
{
    close(accepted);
    socket_close(&dialed);
    loop_free(loop);
}

START_TEST(neither_end_of_a_loopback_connection_is_paced)
{
    assert_tuned(dialed.fd, "reno");
    assert_tuned(accepted, "reno");
}

static bool is_held(void)
{
    int locks = 0;
    ck_assert_int_eq(
        getsockopt(dialed.fd, SOL_SOCKET, SO_BUF_LOCK, &locks, &(socklen_t){sizeof locks}), 0);
    return locks != 0;
}

/* Sends `size` bytes to the dialed socket, which reads them in one call. */
static void transfer(int size, bool splicing)
{
    static char data[AUTOTUNE_BULK_READ];
    ck_assert_int_eq(send(accepted, data, (size_t)size, 0), size);
    while (recv(dialed.fd, data, (size_t)size, MSG_PEEK) < size) {
        poll(&(struct pollfd){.fd = dialed.fd, .events = POLLIN}, 1, -1);
    }
    int fds[2];
    ck_assert_int_eq(pipe2(fds, O_NONBLOCK), 0);
    dialed.readable = true;
    ssize_t count = splicing ? socket_splice_in(&dialed, &(struct pipe){.write_fd = fds[1]}, MIB)
                             : socket_read(&dialed, data, sizeof data);
    ck_assert_int_eq(count, size);
    close(fds[0]);
    close(fds[1]);
}

START_TEST(a_receive_buffer_grows_only_after_two_mebibytes_are_read)
{
    transfer(100, false);
    ck_assert(!is_held());
    for (int total = AUTOTUNE_BULK_READ; total < 3 * MIB; total += AUTOTUNE_BULK_READ) {
        transfer(AUTOTUNE_BULK_READ, _i);
        ck_assert_int_eq(is_held(), total < 2 * MIB);
    }
}

START_TEST(a_receive_buffer_that_was_given_a_size_keeps_it)
{
    setsockopt(dialed.fd, SOL_SOCKET, SO_RCVBUF, &(int){MIB}, sizeof(int));
    autotune_note_read(&dialed.autotune, dialed.fd, 3UL * MIB);
    ck_assert(is_held());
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
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_receive_buffer_grows_only_after_two_mebibytes_are_read, 0, 2);
    tcase_add_test(tests, a_receive_buffer_that_was_given_a_size_keeps_it);
    tcase_add_test(tests, neither_end_of_a_loopback_connection_is_paced);
    tcase_add_loop_test(tests, other_addresses_keep_the_hosts_congestion_control, 0, 2);
}
