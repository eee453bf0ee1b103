/* The temporary directory that holds the files that the command's environment names. */
#pragma once

#include "base/error.h"
#include "exec/helper.h"

#include <limits.h>
#include <stdio.h>

struct scratch {
    char path[PATH_MAX];
    struct helper remover;
};

/* It goes at scratch_remove, or when the process ends in any other way. */
bool scratch_create(struct scratch *scratch, struct error *error);
void scratch_remove(struct scratch *scratch);

/* A new file with that mode, whatever the umask. `path` gets its name. NULL with errno set. */
FILE *scratch_open(const struct scratch *scratch, const char *name, mode_t mode,
                   char path[PATH_MAX]);

/* Closes what scratch_open returned, NULL too, and says whether all of it was written. */
bool scratch_close(FILE *file, const char *path, struct error *error);
