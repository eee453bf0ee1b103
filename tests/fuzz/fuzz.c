/* The entry point for libFuzzer, and what the fuzzers share. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((struct str){(const char *)data, size}, &(struct rng){size});
    return 0;
}

void fuzz_report(const char *fault)
{
    if (fault) {
        fprintf(stderr, "finding: %s\n", fault);
        abort();
    }
}

struct str fuzz_join(struct str start, struct str rest)
{
    char *text = malloc(start.len + rest.len + 1);
    if (!text) {
        abort();
    }
    *str_put(str_put(text, start), rest) = '\0';
    return (struct str){text, start.len + rest.len};
}
