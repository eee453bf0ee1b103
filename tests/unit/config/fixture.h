/* Loads configurations from text. */
#pragma once

#include "../suite.h"

#include "config/config.h"

/* Why the last load failed, from "LINE:COLUMN: " on. */
extern struct error load_error;

/* NULL on failure. The config lives until the next load. `text` may be NULL, for no file. */
const struct config *try_load_with(const char *text, struct config_source flags);
const struct config *try_load(const char *text);

/* Fails the test unless the text is valid. */
const struct config *load(const char *text);

/* Takes the last config over; the caller frees it. */
struct config *keep_loaded(void);
