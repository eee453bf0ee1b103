/* The latest stops of the process. Any thread may record or read them. */
#pragma once

#include "http/grpc.h"
#include "policy/stop.h"

#include <stddef.h>
#include <stdint.h>
#include <time.h>

enum {
    STOPS_KEPT = 20,
    STOP_UPSTREAM_SIZE = 320, /* holds the name of any unlisted host */
};

/* Stops that are alike share an entry, so that a flood of one kind hides no other. */
struct stop_entry {
    char upstream[STOP_UPSTREAM_SIZE];
    enum stop stop;
    int status;          /* of the latest */
    enum grpc_code grpc; /* likewise, or GRPC_NO_CODE */
    uint64_t count;
    time_t first, last;
};

/* In a full list, it takes the place of the entry that weighs least. */
void stops_record(const char *upstream, enum stop stop, int status, enum grpc_code grpc,
                  time_t now);

/* What trouble for so many requests still counts for. It halves every five minutes. */
double trouble_weight(uint64_t requests, int64_t seconds_ago);

/* Copies them, newest first, and returns how many there are. */
size_t stops_read(struct stop_entry entries[STOPS_KEPT]);
