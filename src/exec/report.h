/* What `retryd exec` prints: the log's events as sentences, among the command's own output. */
#pragma once

#include <stdbool.h>

/* Takes over the form of the log's lines. It comes before the log starts. */
void report_start(bool quiet);

/* Logs the summary, if anything was retried. */
void report_summary(void);
