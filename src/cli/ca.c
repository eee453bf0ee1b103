/* retryd ca: writes a new certificate authority for forward.intercept. It never overwrites one. */
#include "cli/commands.h"

#include "intercept/authority.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define CERTIFICATE_NAME "ca.pem"
#define KEY_NAME "ca-key.pem"

struct pem_file {
    const char *name;
    mode_t mode;
    bool (*write)(const struct authority *authority, FILE *out);
};

static const struct pem_file certificate = {CERTIFICATE_NAME, 0644, authority_write_certificate};
static const struct pem_file key = {KEY_NAME, 0600, authority_write_key};

static bool read_limits(struct host_rules *limits, char **hosts, struct error *error)
{
    for (size_t i = 0; i < limits->count; i++) {
        struct host_rule *rule = &limits->items[i];
        const char *problem = host_rule_parse(rule, hosts[i]);
        if (hosts[i][0] == '-') {
            problem = "ca takes no options";
        } else if (!problem && rule->port != 0) {
            problem = "a certificate names no port";
        } else if (!problem && rule->matches_below && rule->name[0] == '\0') {
            problem = "to sign for every host, name none";
        }
        if (problem) {
            return error_set(error, "bad host \"%s\": %s", hosts[i], problem);
        }
    }
    return true;
}

/* Returns 0 or an errno, and leaves no half-written file. */
static int write_file(int directory, const struct pem_file *file, const struct authority *authority)
{
    int fd = openat(directory, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->mode);
    if (fd < 0) {
        return errno;
    }
    FILE *out = fdopen(fd, "w");
    bool written = out && file->write(authority, out) && fflush(out) == 0 && fsync(fd) == 0;
    int code = written ? 0 : errno;
    if (out) {
        fclose(out);
    } else {
        close(fd);
    }
    if (!written) {
        unlinkat(directory, file->name, 0);
    }
    return code;
}

/* As `mkdir -p` does. When it fails, errno says why. */
static bool make_directories(const char *path)
{
    char part[PATH_MAX];
    const char *end = path;
    do {
        end = strchrnul(end + strspn(end, "/"), '/');
        snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        if (mkdir(part, 0755) != 0 && errno != EEXIST) {
            return false;
        }
    } while (*end != '\0');
    return true;
}

static bool write_files(const char *path, const struct authority *authority, struct error *error)
{
    int directory = make_directories(path) ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (directory < 0) {
        return error_set(error, "%s: %s", path, strerror(errno));
    }
    const struct pem_file *last = &certificate;
    int code = write_file(directory, last, authority);
    if (code == 0) {
        last = &key;
        code = write_file(directory, last, authority);
        if (code != 0) {
            unlinkat(directory, certificate.name, 0);
        }
    }
    close(directory);
    return code == 0 ||
           error_set(error, "%s/%s: %s", path, last->name,
                     code == EEXIST ? "it exists, and a CA is never overwritten" : strerror(code));
}

static int make(const char *path, struct host_rules *limits, char **hosts, struct error *error)
{
    if (!read_limits(limits, hosts, error)) {
        return EXIT_USAGE;
    }
    struct authority authority;
    bool made = authority_create(&authority, limits->count > 0 ? limits : NULL, error) &&
                write_files(path, &authority, error);
    authority_fini(&authority);
    return made ? EXIT_OK : EXIT_RUNTIME;
}

int command_ca(int argc, char **argv)
{
    if (argv[0][0] == '-') {
        fputs("retryd: ca needs a directory: retryd ca DIR [HOST...]\n", stderr);
        return EXIT_USAGE;
    }
    struct error error = {"out of memory"};
    struct host_rules limits = {calloc((size_t)argc, sizeof *limits.items), (size_t)argc - 1};
    int status = limits.items ? make(argv[0], &limits, argv + 1, &error) : EXIT_RUNTIME;
    free(limits.items);
    if (status != EXIT_OK) {
        fprintf(stderr, "retryd: %s\n", error.text);
        return status;
    }
    printf("%s/" CERTIFICATE_NAME ": the certificate, for clients to trust\n", argv[0]);
    printf("%s/" KEY_NAME ": its key, for retryd alone\n", argv[0]);
    return EXIT_OK;
}
