/*
 * Sends the spans of sampled requests to the collector, from a thread of its own that starts with
 * the first config that has `tracing`. A worker only links a timeline into a bounded queue.
 */
#pragma once

#include "call/timeline.h"

/*
 * The main thread calls these three. The first does all that can fail and changes nothing, and the
 * second switches to what was prepared last. Spans that are still to be sent when tracing is turned
 * off go to the collector that there was.
 */
bool exporter_prepare(const struct config *config, struct error *error);
void exporter_activate(void);

/* After the last request has ended. It spends two seconds at most on what is queued. */
void exporter_stop(void);

/* tracing.sample, or a negative number while tracing is off. Any thread may call these two. */
double exporter_share(void);

/* Queues a timeline that has ended, or counts its spans as dropped. */
void exporter_offer(struct timeline *timeline);
