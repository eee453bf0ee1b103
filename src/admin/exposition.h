/* Every metric, with its type and help, in the Prometheus text format. */
#pragma once

#include "admin/scrape.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* NULL when memory is short. */
struct scrape *exposition_start(const struct history *history);
