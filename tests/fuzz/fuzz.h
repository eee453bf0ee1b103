/* Each fuzzer is fuzz.c plus one file that defines fuzz_one. */
#pragma once

#include "base/rng.h"
#include "base/str.h"

/* `rng` is seeded by the input, so that a finding can be repeated. */
void fuzz_one(struct str input, struct rng *rng);

/* Ends the run with a finding, unless `fault` is NULL. */
void fuzz_report(const char *fault);

#define FUZZ_REQUIRE(condition) fuzz_report((condition) ? NULL : #condition)

/* The two as one terminated text, which the caller frees. */
struct str fuzz_join(struct str start, struct str rest);
