/* Loads configurations from text, through a file that exists only in memory. */
#include "fixture.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct error load_error;
static struct config *loaded;

const struct config *try_load_with(const char *text, struct config_source flags)
{
    char path[64];
    int fd = memfd_create("config", 0);
    ck_assert(fd >= 0 && dprintf(fd, "%s", text ? text : "") >= 0);
    int length = snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    flags.file = text ? path : NULL;
    config_free(loaded);
    loaded = config_load(&flags, &load_error);
    close(fd);
    if (!loaded && str_starts_with(str_from(load_error.text), str_from(path))) {
        error_set(&load_error, "%s", load_error.text + length + 1);
    }
    return loaded;
}

const struct config *try_load(const char *text)
{
    return try_load_with(text, (struct config_source){0});
}

const struct config *load(const char *text)
{
    ck_assert_msg(try_load(text), "%.200s\n%s", text, load_error.text);
    return loaded;
}

struct config *keep_loaded(void)
{
    struct config *config = loaded;
    loaded = NULL;
    return config;
}
