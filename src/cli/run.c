/* The main thread of a running retryd: signals, the watchdog and the drain. */
#include "cli/commands.h"

#include "cli/print.h"
#include "cli/upkeep.h"
#include "daemon/systemd.h"
#include "observe/events.h"
#include "observe/log.h"
#include "observe/metrics.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct process {
    struct task task;
    struct doorbell idle;
    struct event signals;
    int signal_fd;
    struct daemon daemon;
    int64_t watchdog_at_us;
    int64_t stop_at_us;
    bool draining;
    bool stopped;
};

static bool reload(struct process *process, struct error *error)
{
    if (process->draining) {
        return error_set(error, "the daemon is stopping");
    }
    systemd_notify("RELOADING=1");
    bool reloaded = daemon_reload(&process->daemon, error);
    if (reloaded) {
        metric_add(METRIC_RELOADS, 1);
        log_write(LEVEL_INFO, "reloaded", NULL, 0);
    } else {
        metric_add(METRIC_RELOAD_FAILURES, 1);
        events_record(EVENT_RELOAD_FAILED, error->text);
        LOG(LEVEL_ERROR, "reload failed", LOG_TEXT("cause", error->text));
    }
    systemd_notify("READY=1");
    return reloaded;
}

/* A SIGHUP that carries a number comes from `retryd reload`, which waits for the result. */
static void take_sighup(struct process *process, const struct signalfd_siginfo *signal)
{
    struct error error;
    int reply_fd = signal->ssi_code == SI_QUEUE ? reload_reply_open(signal->ssi_int) : -1;
    reload_reply_send(reply_fd, reload(process, &error) ? NULL : error.text);
}

static void drain(struct process *process)
{
    int64_t timeout_us = process->daemon.snapshot->config->process.drain_timeout_us;
    systemd_notify("STOPPING=1");
    process->draining = true;
    process->stop_at_us = loop_now_us() + timeout_us;
    daemon_drain(&process->daemon);
    LOG(LEVEL_INFO, "draining", LOG_NUMBER("connections", metric_get(METRIC_CLIENT_CONNECTIONS)));
}

static void take_signals(struct process *process)
{
    struct signalfd_siginfo signal;
    while (read(process->signal_fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGHUP) {
            take_sighup(process, &signal);
        } else if (!process->draining) {
            drain(process);
        } else if (signal.ssi_signo == SIGINT) {
            /* Someone at a terminal does not want to wait. Supervisors may repeat a SIGTERM. */
            process->stop_at_us = 0;
        }
    }
}

/* A stuck worker holds this up, which is what the watchdog is there to see. */
static void feed_watchdog(struct process *process)
{
    if (loop_now_us() >= process->watchdog_at_us) {
        daemon_ping(&process->daemon);
        systemd_notify("WATCHDOG=1");
        process->watchdog_at_us = loop_now_us() + systemd_watchdog_period_us();
    }
    task_wake_at(&process->task, process->watchdog_at_us);
}

static void run(struct task *task)
{
    struct process *process = CONTAINER_OF(task, struct process, task);
    take_signals(process);
    feed_watchdog(process);
    if (process->draining) {
        process->stopped = daemon_is_idle(&process->daemon) || loop_now_us() >= process->stop_at_us;
        task_wake_at(task, process->stop_at_us);
    }
}

static void on_signal(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    task_wake(context);
}

/* This must run before any thread starts, so that all of them inherit the mask. */
static int open_signals(void)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
}

static void serve_until_stopped(struct process *process)
{
    struct upkeep upkeep;
    upkeep_start(&upkeep, &process->daemon);
    systemd_notify("READY=1");
    process->watchdog_at_us = loop_now_us() + systemd_watchdog_period_us();
    task_wake(&process->task);
    while (!process->stopped) {
        loop_turn();
    }
    upkeep_stop(&upkeep);
    if (!daemon_is_idle(&process->daemon)) {
        LOG(LEVEL_WARN, "drain cut short",
            LOG_NUMBER("connections", metric_get(METRIC_CLIENT_CONNECTIONS)));
    }
}

static int run_daemon(const struct config_source *source, int signal_fd, struct error *error)
{
    struct process process = {.signal_fd = signal_fd};
    task_init(&process.task, run);
    doorbell_init(&process.idle, &process.task);
    event_assign(&process.signals, loop_base(), signal_fd, EV_READ | EV_PERSIST, on_signal,
                 &process.task);
    if (event_add(&process.signals, NULL) != 0) {
        error_set(error, "cannot watch for signals: %s", strerror(errno));
        return EXIT_RUNTIME;
    }
    int status = daemon_start(&process.daemon, source, &process.idle, error);
    if (status == EXIT_OK) {
        serve_until_stopped(&process);
    }
    daemon_fini(&process.daemon);
    event_del(&process.signals);
    doorbell_fini(&process.idle);
    task_fini(&process.task);
    return status;
}

int command_run(const struct config_source *source)
{
    struct error error;
    int status = EXIT_RUNTIME;
    upkeep_prepare_process();
    int signal_fd = open_signals();
    struct loop *loop = signal_fd >= 0 ? loop_new() : NULL;
    if (loop) {
        loop_enter(loop);
        status = run_daemon(source, signal_fd, &error);
    } else {
        error_set(&error, "cannot start: %s", strerror(errno));
    }
    loop_free(loop);
    close(signal_fd);
    return status == EXIT_OK ? EXIT_OK : print_failure(status, &error);
}
