/* Forks a helper, which keeps nothing of retryd's open and does not go by retryd's name. */
#include "exec/helper.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* `pkill retryd` must reach retryd alone, or it would look like a signal to the whole group. */
static void change_name(void)
{
    prctl(PR_SET_NAME, "exec-helper");
    memset(program_invocation_name, '-', strlen(program_invocation_name));
}

bool helper_start(struct helper *helper, void (*run)(int fd, const void *context),
                  const void *context)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return false;
    }
    pid_t pid = fork();
    if (pid == 0) {
        change_name();
        dup2(ends[1], STDIN_FILENO);
        closefrom(STDIN_FILENO + 1);
        run(STDIN_FILENO, context);
        _exit(0);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    *helper = (struct helper){pid, ends[0]};
    return true;
}

void helper_stop(struct helper *helper)
{
    if (helper->pid > 0) {
        close(helper->fd);
        waitpid(helper->pid, NULL, 0);
        helper->pid = 0;
    }
}
