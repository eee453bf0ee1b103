/*
 * Makes the temporary directory. A helper in a session of its own removes it, so that it goes even
 * when SIGKILL ends retryd's whole process group.
 */
#include "exec/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void remove_at_end(int fd, const void *path)
{
    char nothing = 0;
    setsid();
    while (read(fd, &nothing, 1) > 0) {
    }
    DIR *directory = opendir(path);
    if (directory) {
        for (const struct dirent *entry = NULL; (entry = readdir(directory)) != NULL;) {
            unlinkat(dirfd(directory), entry->d_name, 0);
        }
        closedir(directory);
    }
    rmdir(path);
}

/* The path is absolute, since the command may change its directory. */
static bool create_in(struct scratch *scratch, const char *parent)
{
    char absolute[PATH_MAX];
    return parent && realpath(parent, absolute) &&
           snprintf(scratch->path, PATH_MAX, "%s/retryd-XXXXXX", absolute) < PATH_MAX &&
           mkdtemp(scratch->path);
}

bool scratch_create(struct scratch *scratch, struct error *error)
{
    /* A container with a read-only root has only the last. */
    if (!create_in(scratch, getenv("TMPDIR")) && !create_in(scratch, "/tmp") &&
        !create_in(scratch, "/dev/shm")) {
        return error_set(error, "cannot make a temporary directory; set TMPDIR to a writable one");
    }
    /* Certificates are public, and apt reads them as another user. */
    if (chmod(scratch->path, 0711) != 0 ||
        !helper_start(&scratch->remover, remove_at_end, scratch->path)) {
        error_set(error, "cannot prepare %s: %s", scratch->path, strerror(errno));
        rmdir(scratch->path);
        return false;
    }
    return true;
}

void scratch_remove(struct scratch *scratch)
{
    helper_stop(&scratch->remover);
}

FILE *scratch_open(const struct scratch *scratch, const char *name, mode_t mode,
                   char path[PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/%s", scratch->path, name) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return NULL;
    }
    mode_t mask = umask(~mode & 0777);
    FILE *file = fopen(path, "wxe");
    umask(mask);
    return file;
}

bool scratch_close(FILE *file, const char *path, struct error *error)
{
    bool written = file && !ferror(file);
    return (file && fclose(file) == 0 && written) ||
           error_set(error, "cannot write %s: %s", path, strerror(errno));
}
