/* Injected faults, which a file and `retryd fault` can both ask for. */
#pragma once

#include "policy/settings.h"

/* How many of `status`, `delay_us` and `reset` are set. More than one is an error. */
int faults_kind_count(const struct fault_settings *faults);

enum {
    FAULTS_TEXT_SIZE = 96
};

/* "20% of attempts get a 503". One kind is set. Returns `text`. */
const char *faults_describe(const struct fault_settings *faults, char text[FAULTS_TEXT_SIZE]);
