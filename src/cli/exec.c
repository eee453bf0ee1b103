/*
 * retryd exec: runs a command behind a private proxy. The main thread keeps the daemon, as it does
 * for `retryd run`, while a second thread waits for the command.
 */
#include "cli/commands.h"

#include "cli/print.h"
#include "cli/upkeep.h"
#include "exec/child.h"
#include "exec/private_proxy.h"
#include "exec/report.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

struct job {
    struct child child;
    struct private_proxy proxy;
    struct task task;
    struct doorbell doorbell;
    atomic_bool ended;
    int wait_status;
};

/* Being woken is enough: it ends the loop's turn. */
static void on_wake(struct task *task)
{
    (void)task;
}

static void *wait_for_command(void *context)
{
    struct job *job = context;
    job->wait_status = child_wait(&job->child);
    job->ended = true;
    doorbell_ring(&job->doorbell);
    return NULL;
}

static bool serve_command(struct job *job, char **argv, struct error *error)
{
    if (!child_start(&job->child, argv, job->proxy.variables.items, error)) {
        return false;
    }
    pthread_t waiter;
    int failure = pthread_create(&waiter, NULL, wait_for_command, job);
    if (failure != 0) {
        return error_set(error, "cannot start a thread: %s", strerror(failure));
    }
    struct upkeep upkeep;
    upkeep_start(&upkeep, &job->proxy.daemon);
    while (!job->ended) {
        loop_turn();
    }
    upkeep_stop(&upkeep);
    pthread_join(waiter, NULL);
    report_summary();
    return true;
}

static int run_job(struct job *job, const struct config_source *source, char **argv,
                   struct error *error)
{
    upkeep_prepare_process();
    struct loop *loop = loop_new();
    if (!loop) {
        error_set(error, "cannot start: %s", strerror(errno));
        return EXIT_RUNTIME;
    }
    loop_enter(loop);
    task_init(&job->task, on_wake);
    doorbell_init(&job->doorbell, &job->task);
    int status = private_proxy_start(&job->proxy, source, argv, &job->doorbell, error);
    if (status == EXIT_OK && !serve_command(job, argv, error)) {
        status = EXIT_RUNTIME;
    }
    private_proxy_fini(&job->proxy);
    doorbell_fini(&job->doorbell);
    task_fini(&job->task);
    loop_free(loop);
    return status;
}

int command_exec(const struct config_source *source, bool quiet, char **argv)
{
    struct job job = {0};
    struct error error;
    report_start(quiet);
    int status =
        child_init(&job.child, &error) ? run_job(&job, source, argv, &error) : EXIT_RUNTIME;
    child_fini(&job.child);
    return status == EXIT_OK ? child_mirror_end(job.wait_status) : print_failure(status, &error);
}
