/* What has lately happened to the process as a whole. Any thread may record or read. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

enum process_event_kind {
    EVENT_STARTED,
    EVENT_RELOADED,
    EVENT_RELOAD_FAILED,
    EVENT_RESTART_NEEDED,
    EVENT_STORE_FAILED,
    EVENT_REFUSED, /* a request that reached no upstream */
};

enum {
    REFUSALS_KEPT = 6,
    EVENTS_KEPT = EVENT_REFUSED + REFUSALS_KEPT,
    EVENT_TEXT_SIZE = 512,
};

/* Each kind has one, for the latest. Refusals have one for each cause, so none hides another. */
struct process_event {
    enum process_event_kind kind;
    int status; /* of a refusal */
    uint64_t count;
    time_t first, last;
    char text[EVENT_TEXT_SIZE]; /* printable ASCII */
};

/* Each copies `text`. A reload that works ends an earlier failure, or need of a restart. */
void events_record(enum process_event_kind kind, const char *text);
void events_record_refusal(int status, const char *text);

/* Copies them, newest first, and returns how many there are. */
size_t events_read(struct process_event events[EVENTS_KEPT]);

const char *event_kind_name(enum process_event_kind kind);
