/* A pair of Unix sockets, and one event loop that serves every input. */
#include "peer.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    RAW_TYPES = 0xf0,
    /* One to read, one to serve and one to write. */
    TURNS_A_MESSAGE = 3,
};

static struct loop *loop;
static struct task idle;
static int peer;

static void ignore(struct task *task)
{
    (void)task;
}

struct task *peer_idle_task(void)
{
    return &idle;
}

void peer_connect(struct socket *socket)
{
    if (!loop) {
        FUZZ_REQUIRE((loop = loop_new()) != NULL);
        loop_enter(loop);
        task_init(&idle, ignore);
    }
    int fds[2];
    FUZZ_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    FUZZ_REQUIRE(socket_init(socket, fds[0], &idle));
    peer = fds[1];
    peer_turn();
}

void peer_turn(void)
{
    task_wake(&idle);
    loop_turn();
}

/* What the other end says is thrown away, so that it is never blocked. */
void peer_send(struct str bytes)
{
    char unwanted[4096];
    send(peer, bytes.ptr, bytes.len, MSG_NOSIGNAL);
    for (int i = 0; i < TURNS_A_MESSAGE; i++) {
        peer_turn();
    }
    while (read(peer, unwanted, sizeof unwanted) > 0) {
    }
}

void peer_send_frame(struct str *input, struct rng *rng)
{
    struct {
        unsigned char type, flags, stream, length;
    } brief = {0};
    size_t taken = MIN(input->len, sizeof brief);
    memcpy(&brief, input->ptr, taken);
    struct str payload = {input->ptr + taken, MIN(input->len - taken, brief.length)};
    *input = str_skip(*input, taken + payload.len);

    char frame[9 + UINT8_MAX] = {
        [2] = (char)payload.len, (char)brief.type, (char)brief.flags, [8] = (char)brief.stream};
    char *end = str_put(brief.type < RAW_TYPES ? frame + 9 : frame, payload);
    struct str bytes = {frame, (size_t)(end - frame)};
    size_t first = (size_t)rng_between(rng, 0, 8 * (int64_t)bytes.len);
    if (first < bytes.len) {
        peer_send((struct str){frame, first});
        bytes = str_skip(bytes, first);
    }
    peer_send(bytes);
}

size_t peer_unread(const struct socket *socket)
{
    int count = 0;
    FUZZ_REQUIRE(ioctl(socket->fd, FIONREAD, &count) == 0);
    return (size_t)count;
}

void peer_close(void)
{
    shutdown(peer, SHUT_WR);
    peer_send(STR(""));
    close(peer);
    peer_turn();
}
