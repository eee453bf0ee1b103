/*
 * retryd reload: has a running daemon reload, and waits to hear how that went.
 *
 * A signal carries no answer, and there may be no admin listener to ask. So the command listens on
 * an abstract Unix socket and sends its number along with a SIGHUP. The daemon connects to it,
 * reloads, and writes either "ok" or the cause of the failure.
 */
#include "cli/commands.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    ASKS = 10,
    ASK_EVERY_MS = 3000,
};

static const char success[] = "ok";

static struct address reply_address(int number)
{
    struct address address = {.local.sun_family = AF_UNIX, .length = sizeof address.local};
    snprintf(address.local.sun_path + 1, sizeof address.local.sun_path - 1, "retryd-reload-%x",
             (unsigned)number);
    return address;
}

int reload_reply_open(int number)
{
    struct address address = reply_address(number);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, &address.any, address.length) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

void reload_reply_send(int fd, const char *cause)
{
    if (fd >= 0) {
        const char *text = cause ? cause : success;
        send(fd, text, strlen(text), 0);
        close(fd);
    }
}

/* Any local process can connect to an abstract socket, so only the daemon's connection is kept. */
static int accept_from(int listener, pid_t daemon)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (fd >= 0 && peer.pid != daemon) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool read_reply(int fd, struct error *error)
{
    char text[sizeof error->text] = "";
    ssize_t length = recv(fd, text, sizeof text - 1, 0);
    close(fd);
    return strcmp(text, success) == 0 ||
           error_set(error, "%s", length > 0 ? text : "the daemon ended before it answered");
}

static bool ask(int listener, pid_t daemon, struct error *error)
{
    int number = 0;
    bool named = getentropy(&number, sizeof number) == 0;
    struct address address = reply_address(number);
    if (!named || bind(listener, &address.any, address.length) != 0 ||
        listen(listener, ASKS) != 0) {
        return error_set(error, "cannot listen for the answer: %s", strerror(errno));
    }
    /* A SIGHUP is lost, with its number, if another is pending. */
    for (int i = 0; i < ASKS; i++) {
        if (sigqueue(daemon, SIGHUP, (union sigval){.sival_int = number}) != 0) {
            return error_set(error, "cannot signal process %d: %s", daemon, strerror(errno));
        }
        struct pollfd watched = {.fd = listener, .events = POLLIN};
        int fd = poll(&watched, 1, ASK_EVERY_MS) > 0 ? accept_from(listener, daemon) : -1;
        if (fd >= 0) {
            return read_reply(fd, error);
        }
    }
    return error_set(error, "process %d did not answer", daemon);
}

int command_reload(const char *pid_text)
{
    int64_t pid = 0;
    if (!str_to_count(str_from(pid_text), &pid) || pid < 1 || pid > INT32_MAX) {
        fprintf(stderr, "retryd: '%s' is not a process id\n", pid_text);
        return EXIT_USAGE;
    }
    struct error error;
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    bool reloaded = listener >= 0 ? ask(listener, (pid_t)pid, &error)
                                  : error_set(&error, "no socket: %s", strerror(errno));
    if (!reloaded) {
        fprintf(stderr, "retryd: reload failed: %s\n", error.text);
    }
    return reloaded ? EXIT_OK : EXIT_RUNTIME;
}
