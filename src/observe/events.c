/* What has lately happened to the process as a whole. */
#include "observe/events.h"

#include "observe/escape.h"

#include <pthread.h>

/* After this many quiet seconds, the same refusal starts a count of its own. */
enum {
    REFUSAL_GAP = 60
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct process_event latest[EVENTS_KEPT]; /* newest first */
static size_t latest_count;

static void remove_at(size_t index)
{
    memmove(latest + index, latest + index + 1, (--latest_count - index) * sizeof(latest[0]));
}

static bool replaces(const struct process_event *event, const struct process_event *old)
{
    if (event->kind == EVENT_RELOADED) {
        return old->kind >= EVENT_RELOADED && old->kind <= EVENT_RESTART_NEEDED;
    }
    return event->kind == old->kind &&
           (event->kind != EVENT_REFUSED || strcmp(event->text, old->text) == 0);
}

static void record(enum process_event_kind kind, int status, const char *text)
{
    time_t now = time(NULL);
    struct process_event event = {kind, status, .count = 1, .first = now, .last = now};
    escape_bytes(str_from(text), event.text, sizeof(event.text));
    size_t refusals = kind == EVENT_REFUSED;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < latest_count;) {
        const struct process_event *old = &latest[i];
        bool replaced = replaces(&event, old);
        if (replaced && kind == EVENT_REFUSED && now - old->last <= REFUSAL_GAP) {
            event.count += old->count;
            event.first = old->first;
        }
        if (replaced || (old->kind == EVENT_REFUSED && ++refusals > REFUSALS_KEPT)) {
            remove_at(i);
        } else {
            i++;
        }
    }
    memmove(latest + 1, latest, latest_count++ * sizeof(latest[0]));
    latest[0] = event;
    pthread_mutex_unlock(&lock);
}

void events_record(enum process_event_kind kind, const char *text)
{
    record(kind, 0, text);
}

void events_record_refusal(int status, const char *text)
{
    record(EVENT_REFUSED, status, text);
}

size_t events_read(struct process_event events[EVENTS_KEPT])
{
    pthread_mutex_lock(&lock);
    size_t count = latest_count;
    memcpy(events, latest, count * sizeof(latest[0]));
    pthread_mutex_unlock(&lock);
    return count;
}

const char *event_kind_name(enum process_event_kind kind)
{
    static const char *const names[] = {"started",        "reloaded",     "reload-failed",
                                        "restart-needed", "store-failed", "refused"};
    return names[kind];
}
