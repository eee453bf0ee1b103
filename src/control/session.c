/* Reads one request, and writes its answer no faster than the client reads. */
#include "control/session.h"

#include "io/buffer.h"
#include "io/deadline.h"
#include "io/socket.h"
#include "observe/escape.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define REQUEST_TIMEOUT_US (5 * SECOND_US)
#define ITEM_TIMEOUT_US (30 * SECOND_US)
/* A person may be reading a long list in a pager. */
#define READER_TIMEOUT_US (600 * SECOND_US)
#define HEARTBEAT_US (5 * SECOND_US)

#define REFUSAL(cause) STR("{\"error\":\"" cause "\"}\n")

enum {
    ITEMS_A_TURN = 64,
    READ_SIZE = 4096,
};

enum session_state {
    SESSION_READING,
    SESSION_ANSWERING,
    SESSION_ENDING, /* all of the answer is in `out` */
    SESSION_DONE,
};

struct session {
    struct task task;
    struct list link;
    struct sessions *sessions;
    struct socket socket;
    enum session_state state;
    struct buffer *in, *out;
    struct output *output;
    int64_t moved_us;   /* when it began, or last had room for an item */
    int64_t item_by_us; /* 0 unless it waits for an item */
    int64_t beat_us;
};

/* ---- Lines. Short of memory, jansson may drop bytes and succeed, so errno is asked too. ---- */

/* Takes over `value`. Short of memory it adds nothing, and returns false. */
static bool put_line(struct session *session, const char *key, json_t *value)
{
    bool added = false;
    json_t *message = json_pack("{so}", key, value);
    errno = 0;
    char *text = message ? json_dumps(message, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    if (text && errno != ENOMEM) {
        size_t length = strlen(text);
        text[length] = '\n';
        added = buffer_append(&session->out, (struct str){text, length + 1});
    }
    free(text);
    json_decref(message);
    return added;
}

static void end_output(struct session *session)
{
    if (session->output) {
        session->sessions->endless -= session->output->endless;
        session->output->end(session->output);
        session->output = NULL;
    }
}

/* With a NULL `cause`, the answer is whole. */
static void finish(struct session *session, const char *cause)
{
    struct error safe;
    if (cause) {
        escape_bytes(str_from(cause), safe.text, sizeof safe.text);
    }
    put_line(session, cause ? "error" : "done", cause ? json_string(safe.text) : json_true());
    end_output(session);
    session->state = SESSION_ENDING;
}

/* Whether all has been written. */
static bool flush(struct session *session)
{
    while (session->out) {
        ssize_t count = socket_write(&session->socket, buffer_bytes(session->out), false);
        if (count == IO_FAILED) {
            session->state = SESSION_DONE;
        }
        if (count <= 0) {
            return false;
        }
        buffer_consume(&session->out, (size_t)count);
    }
    return true;
}

/* ---- The request ---- */

static void begin_answer(struct session *session, struct str line)
{
    struct sessions *sessions = session->sessions;
    struct error error = {"the request is not a JSON object on one line"};
    errno = 0;
    json_t *request = json_loadb(line.ptr, line.len, 0, NULL);
    if (errno == ENOMEM) {
        error_set(&error, "out of memory");
    } else if (json_is_object(request)) {
        session->output = sessions->start(sessions->context, request, &session->task, &error);
    }
    json_decref(request);
    buffer_release(&session->in);
    session->state = SESSION_ANSWERING;
    session->moved_us = session->beat_us = loop_now_us();
    if (!session->output) {
        finish(session, error.text);
    } else if (session->output->endless && ++sessions->endless > MAX_ENDLESS_SESSIONS) {
        error_set(&error, "too many tails: the limit is %d", MAX_ENDLESS_SESSIONS);
        finish(session, error.text);
    }
}

/* Whether there may be more to read. */
static bool read_request(struct session *session)
{
    char data[READ_SIZE];
    ssize_t count = socket_read(&session->socket, data, sizeof data);
    if (count == IO_AGAIN) {
        if (task_is_due(&session->task, session->moved_us + REQUEST_TIMEOUT_US)) {
            finish(session, "the request took too long");
        }
        return false;
    }
    if (count <= 0) {
        finish(session, "the request did not end in a newline");
        return false;
    }
    const char *newline = memchr(data, '\n', (size_t)count);
    size_t size = (size_t)(newline ? newline + 1 - data : count);
    if (buffer_bytes(session->in).len + size > MAX_REQUEST_BYTES) {
        finish(session, "the request is too large: the limit is 64KiB");
    } else if (!buffer_append(&session->in, (struct str){data, size})) {
        finish(session, "out of memory");
    } else if (newline) {
        begin_answer(session, buffer_bytes(session->in));
    }
    return session->state == SESSION_READING;
}

/* ---- The answer ---- */

static void await_item(struct session *session)
{
    if (session->item_by_us == 0) {
        session->item_by_us = session->output->endless ? NEVER_US : loop_now_us() + ITEM_TIMEOUT_US;
    }
    if (task_is_due(&session->task, session->item_by_us)) {
        finish(session, "the command took too long; it may still take effect");
    } else if (task_is_due(&session->task, session->beat_us + HEARTBEAT_US)) {
        buffer_append(&session->out, STR("\n"));
        session->beat_us = loop_now_us();
        task_wake_at(&session->task, session->beat_us + HEARTBEAT_US);
    }
}

/* Whether there may be another at once. */
static bool pull_item(struct session *session)
{
    struct error error;
    json_t *item = NULL;
    enum output_step step = session->output->next(session->output, &item, &error);
    if (step == OUTPUT_WAIT) {
        await_item(session);
    } else if (step != OUTPUT_ITEM) {
        finish(session, step == OUTPUT_FAILED ? error.text : NULL);
    } else if (!put_line(session, "item", item)) {
        finish(session, "out of memory");
    } else {
        session->moved_us = session->beat_us = loop_now_us();
        session->item_by_us = 0;
        return true;
    }
    return false;
}

static void pull_items(struct session *session)
{
    for (int i = 0; i < ITEMS_A_TURN && buffer_bytes(session->out).len < BUFFER_SIZE / 2; i++) {
        if (!pull_item(session)) {
            return;
        }
    }
    task_yield(&session->task);
}

/* An answer with an end is written even after a half-close, which is how socat and nc ask. */
static bool client_has_left(struct session *session)
{
    char byte = 0;
    return socket_read(&session->socket, &byte, 1) != IO_AGAIN;
}

static void write_answer(struct session *session)
{
    bool endless = session->output && session->output->endless;
    if (flush(session) && session->state == SESSION_ANSWERING) {
        pull_items(session);
    }
    bool flushed = session->state != SESSION_DONE && flush(session);
    if ((flushed && session->state == SESSION_ENDING) ||
        (endless ? client_has_left(session)
                 : task_is_due(&session->task, session->moved_us + READER_TIMEOUT_US))) {
        session->state = SESSION_DONE;
    }
}

/* ---- Its life ---- */

static void session_free(struct session *session)
{
    end_output(session);
    buffer_release(&session->in);
    buffer_release(&session->out);
    socket_close(&session->socket);
    task_fini(&session->task);
    list_remove(&session->link);
    session->sessions->count--;
    free(session);
}

static void run(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    while (session->state == SESSION_READING && read_request(session)) {
    }
    if (session->state != SESSION_READING) {
        write_answer(session);
    }
    if (session->state == SESSION_DONE) {
        session_free(session);
    }
}

void sessions_init(struct sessions *sessions, command_start *start, void *context)
{
    *sessions = (struct sessions){.start = start, .context = context};
    list_init(&sessions->all);
}

void sessions_fini(struct sessions *sessions)
{
    LIST_EACH (node, &sessions->all) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        if (session->state != SESSION_ENDING) {
            finish(session, "the daemon is stopping");
        }
        flush(session);
        session_free(session);
    }
    buffer_free_spares();
}

static void refuse(int fd, struct str line)
{
    send(fd, line.ptr, line.len, MSG_NOSIGNAL);
    close(fd);
}

void sessions_add(struct sessions *sessions, int fd)
{
    if (sessions->count == MAX_SESSIONS) {
        refuse(fd, REFUSAL("the control socket has too many connections"));
        return;
    }
    struct session *session = malloc(sizeof *session);
    if (!session) {
        refuse(fd, REFUSAL("out of memory"));
        return;
    }
    *session = (struct session){.sessions = sessions, .moved_us = loop_now_us()};
    if (!socket_init(&session->socket, fd, &session->task)) {
        free(session);
        return;
    }
    task_init(&session->task, run);
    list_append(&sessions->all, &session->link);
    sessions->count++;
    task_wake(&session->task);
}
