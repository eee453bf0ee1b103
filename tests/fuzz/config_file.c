/* Fuzzes whole config files: each loads, or fails with one line that says where. */
#include "fuzz.h"

#include "config/config.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void require_one_line(const char *line, void *context)
{
    (void)context;
    FUZZ_REQUIRE(line[0] != '\0' && !strpbrk(line, "\r\n\033"));
}

void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    char path[64];
    int fd = memfd_create("config", 0);
    FUZZ_REQUIRE(fd >= 0 && write(fd, input.ptr, input.len) == (ssize_t)input.len);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    struct error error;
    struct config *config = config_load(&(struct config_source){.file = path}, &error);
    if (config) {
        config_warn(config, require_one_line, NULL);
    } else {
        require_one_line(error.text, NULL);
        fuzz_report(str_starts_with(str_from(error.text), str_from(path)) ? NULL : error.text);
    }
    config_free(config);
    close(fd);
}
