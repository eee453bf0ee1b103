/*
 * The bounded queue of log lines, and the one thread that writes them out.
 *
 * Making stderr non-blocking would change it for every process that shares it, so a thread of our
 * own does the blocking instead.
 */
#include "observe/log.h"

#include "observe/metrics.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    QUEUE_SIZE = 1024 * 1024,
    GATHER_MS = 5,     /* the writer's pause, in which lines gather without waking it */
    EXIT_PATIENCE = 3, /* seconds that a slow reader may delay the exit; a stalled one gets 1 */
};

#define EIGHTHS(count) ((size_t)QUEUE_SIZE / 8 * (count))

/*
 * Each lane has its own rate and may fill only part of the queue, so that a flood in one hides
 * nothing in another. The last lane takes every event that is not named.
 */
static const struct lane {
    const char *event;
    int lines_per_second;
    size_t queue_limit;
} lanes[] = {
    {"access", 20000, EIGHTHS(4)},
    {"refused", 1000, EIGHTHS(5)},
    {"retry", 2000, EIGHTHS(6)},
    {"stop", 2000, EIGHTHS(6)},
    {"failed", 1000, EIGHTHS(6)},
    {"cut", 1000, EIGHTHS(6)},
    {"listening", 20000, EIGHTHS(6)},
    {"config warning", 1000, EIGHTHS(6)},
    {"breaker", 1000, EIGHTHS(7)},
    /* People and scripts wait for these changes of state, so the last eighth is theirs alone. */
    {"reloaded", INT_MAX, EIGHTHS(8)},
    {"reload failed", INT_MAX, EIGHTHS(8)},
    {"restart needed", INT_MAX, EIGHTHS(8)},
    {"name servers unchanged", INT_MAX, EIGHTHS(8)},
    {"draining", INT_MAX, EIGHTHS(8)},
    {"drain cut short", INT_MAX, EIGHTHS(8)},
    {"fleet joined", INT_MAX, EIGHTHS(8)},
    {"fleet fallback", INT_MAX, EIGHTHS(8)},
    {NULL, 1000, EIGHTHS(7)},
};

/* One buffer takes new lines while the other is written. */
static char buffers[2][QUEUE_SIZE];

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool running;
    int filling;
    size_t length;
    time_t second; /* in which `lines` were counted */
    int lines[COUNT_OF(lanes)];
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static pthread_t writer;
static atomic_int lowest_level;
static atomic_int line_format;
static atomic_bool has_access;
static atomic_uint writes_done;
static log_formatter *own_format;

static void queue_drop(void)
{
    metric_add(METRIC_LOG_LINES_DROPPED, 1);
    pthread_cond_signal(&queue.changed);
}

/* Asked before a line is formatted, so that a flood costs little. */
static bool queue_admits(size_t lane, time_t second)
{
    pthread_mutex_lock(&queue.lock);
    /* A thread that read the clock just before it ticked must not start the count again. */
    if (second != queue.second && second != queue.second - 1) {
        queue.second = second;
        memset(queue.lines, 0, sizeof(queue.lines));
    }
    bool admitted = queue.running && queue.lines[lane] < lanes[lane].lines_per_second;
    if (admitted) {
        queue.lines[lane]++;
    } else if (queue.running) {
        queue_drop();
    }
    pthread_mutex_unlock(&queue.lock);
    return admitted;
}

static void queue_append(size_t lane, const char *line, size_t length)
{
    pthread_mutex_lock(&queue.lock);
    if (length > 0 && queue.length + length <= lanes[lane].queue_limit) {
        memcpy(buffers[queue.filling] + queue.length, line, length);
        queue.length += length;
        pthread_cond_signal(&queue.changed);
    } else {
        queue_drop();
    }
    pthread_mutex_unlock(&queue.lock);
}

/* Waits for lines, or for more drops than `seen`. Returns whether the log is still running. */
static bool queue_take(struct str *batch, int64_t seen)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.running && queue.length == 0 && metric_get(METRIC_LOG_LINES_DROPPED) == seen) {
        pthread_cond_wait(&queue.changed, &queue.lock);
    }
    *batch = (struct str){buffers[queue.filling], queue.length};
    queue.filling = !queue.filling;
    queue.length = 0;
    bool running = queue.running;
    pthread_mutex_unlock(&queue.lock);
    return running;
}

/* Returns whether it was running before. */
static bool queue_set_running(bool running)
{
    pthread_mutex_lock(&queue.lock);
    bool before = queue.running;
    queue.running = running;
    pthread_cond_signal(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    return before;
}

/*
 * Returns what could not be written. Each write is of whole lines, and small enough that a pipe
 * never mixes it with another process's output.
 */
static struct str write_lines(struct str lines)
{
    while (lines.len > 0) {
        size_t length = lines.len < PIPE_BUF ? lines.len : PIPE_BUF;
        const char *last = memrchr(lines.ptr, '\n', length);
        ssize_t written =
            write(STDERR_FILENO, lines.ptr, last != NULL ? (size_t)(last - lines.ptr) + 1 : length);
        if (written > 0) {
            lines = str_skip(lines, (size_t)written);
            writes_done++;
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else {
            break;
        }
    }
    return lines;
}

static void write_batch(struct str batch)
{
    for (struct str lost = write_lines(batch); lost.len > 0; str_cut(&lost, '\n')) {
        metric_add(METRIC_LOG_LINES_DROPPED, 1);
    }
}

static bool report_drops(int64_t count, struct timespec now)
{
    char line[LOG_LINE_SIZE];
    struct log_record record = {now, LEVEL_WARN, "dropped", &LOG_NUMBER("lines", count), 1};
    size_t length = own_format ? own_format(&record, line) : log_format(line_format, &record, line);
    return length > 0 && write_lines((struct str){line, length}).len == 0;
}

static void *writer_run(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "retryd-log");
    int64_t reported = 0;
    int64_t tried = 0; /* a report that failed waits for the next line, so that the thread rests */
    time_t reported_second = 0;
    for (bool running = true; running;) {
        struct str batch;
        running = queue_take(&batch, tried);
        write_batch(batch);

        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        int64_t dropped = metric_get(METRIC_LOG_LINES_DROPPED);
        if (dropped > reported && (now.tv_sec != reported_second || !running)) {
            reported = report_drops(dropped - reported, now) ? dropped : reported;
            tried = dropped;
            reported_second = now.tv_sec;
        }
        poll(NULL, 0, running ? GATHER_MS : 0);
    }
    return NULL;
}

void log_configure(const struct log_settings *settings)
{
    lowest_level = settings->level;
    line_format = settings->format;
    has_access = settings->access;
}

bool log_has_access(void)
{
    return has_access;
}

void log_replace_format(log_formatter *format)
{
    own_format = format;
}

bool log_start(const struct log_settings *settings, struct error *error)
{
    log_configure(settings);
    queue_set_running(true);

    /* The writer takes no signal: SIGPIPE from a reader that has gone must not end the process. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&writer, NULL, writer_run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0) {
        queue_set_running(false);
        return error_set(error, "cannot start the log's thread: %s", strerror(failure));
    }
    return true;
}

void log_stop(void)
{
    if (!queue_set_running(false)) {
        return;
    }
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    for (int waited = 0; waited < EXIT_PATIENCE; waited++) {
        unsigned writes_before = writes_done;
        deadline.tv_sec++;
        if (pthread_timedjoin_np(writer, NULL, &deadline) == 0) {
            return;
        }
        if (writes_done == writes_before) {
            break;
        }
    }
    pthread_detach(writer);
}

void log_write(enum log_level level, const char *event, const struct log_field *fields,
               size_t count)
{
    if ((int)level < lowest_level) {
        return;
    }
    size_t lane = 0;
    while (lanes[lane].event != NULL && strcmp(lanes[lane].event, event) != 0) {
        lane++;
    }
    struct log_record record = {
        .level = level, .event = event, .fields = fields, .field_count = count};
    clock_gettime(CLOCK_REALTIME, &record.time);
    char line[LOG_LINE_SIZE];
    if (own_format) {
        size_t length = own_format(&record, line);
        if (length > 0 && queue_admits(lane, record.time.tv_sec)) {
            queue_append(lane, line, length);
        }
    } else if (queue_admits(lane, record.time.tv_sec)) {
        queue_append(lane, line, log_format(line_format, &record, line));
    }
}
