/* Finds the CAs that the command would trust by itself. Each call says whether it found any. */
#pragma once

#include "exec/bundle.h"
#include "exec/variables.h"

bool inherit_system(struct bundle *bundle);

/* Those that npm is told to use in place of Node's own. */
bool inherit_npm(struct bundle *bundle, const struct variables *variables);

/* Those that other tools' settings name, on disk, in the environment or in `argv`. */
bool inherit_settings(struct bundle *bundle, const struct variables *variables, char **argv);

/* Those that are built into pip and requests, for the Pythons that the environment leads to. */
bool inherit_certifi(struct bundle *bundle, const struct variables *variables);
