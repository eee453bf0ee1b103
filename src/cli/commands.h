/* The commands of the retryd program. Each returns its exit status. */
#pragma once

#include "config/config.h"

int command_run(const struct config_source *source);
int command_check(const struct config_source *source);
int command_explain(const struct config_source *source, const char *method, const char *url);
int command_schema(void);

/* Without `source->admin`, asks the admin address of `source->file`, or the usual one. */
int command_status(const struct config_source *source, bool json);
