/*
 * Asks the kernel, through sock_diag(7), whose socket is at the other end of a connection.
 *
 * A password in the proxy's URL would do without that, but some tools cannot send one, and CI
 * jobs print their environment.
 */
#include "exec/owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <unistd.h>

struct question {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

struct answer {
    struct nlmsghdr header;
    struct inet_diag_msg body;
};

static uid_t own_user;
/* Run by root, apt downloads as _apt. For any other user this is own_user. */
static uid_t apt_user;

/* The kernel answers before send returns, so this never waits. */
static bool find_socket(const struct sockaddr_in *near, const struct sockaddr_in *far,
                        struct inet_diag_msg *found)
{
    struct question question = {
        .header = {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        .body.sdiag_family = AF_INET,
        .body.sdiag_protocol = IPPROTO_TCP,
        .body.id = {.idiag_sport = near->sin_port,
                    .idiag_dport = far->sin_port,
                    .idiag_src = {near->sin_addr.s_addr},
                    .idiag_dst = {far->sin_addr.s_addr},
                    .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct answer answer = {0};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0) {
        return false;
    }
    bool answered = send(fd, &question, sizeof question, 0) > 0 &&
                    recv(fd, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(fd);
    *found = answer.body;
    return answered;
}

static bool kernel_finds_sockets(void)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct inet_diag_msg found;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return false;
    }
    bool finds = bind(fd, (struct sockaddr *)&own, sizeof own) == 0 && listen(fd, 0) == 0 &&
                 getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
                 find_socket(&own, &(struct sockaddr_in){0}, &found);
    close(fd);
    return finds;
}

bool owner_init(struct error *error)
{
    own_user = geteuid();
    const struct passwd *apt = own_user == 0 ? getpwnam("_apt") : NULL;
    apt_user = apt ? apt->pw_uid : own_user;
    return kernel_finds_sockets() ||
           error_set(error, "cannot keep other users off the proxy: that needs a loopback "
                            "interface, and a kernel with sock_diag for TCP");
}

bool owner_admits(int fd, const struct address *peer)
{
    struct address own = {.length = sizeof own.v4};
    struct inet_diag_msg client;
    /* A socket that was closed has no inode and seems root's. One that is gone finds a listener. */
    return getsockname(fd, &own.any, &own.length) == 0 &&
           find_socket(&peer->v4, &own.v4, &client) && client.idiag_inode != 0 &&
           client.idiag_state != TCP_LISTEN &&
           (client.idiag_uid == own_user || client.idiag_uid == apt_user);
}
