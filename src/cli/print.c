/* Writes to stdout and stderr, and turns a failure into an exit status. */
#include "cli/print.h"

#include "observe/escape.h"

#include <errno.h>
#include <stdio.h>

enum {
    PIECE_SIZE = 256
};

int print_escaped(const char *text)
{
    int width = 0;
    for (struct str rest = str_from(text); rest.len > 0;) {
        char space[4 * PIECE_SIZE + 8];
        struct str piece = {rest.ptr, rest.len < PIECE_SIZE ? rest.len : PIECE_SIZE};
        width += printf("%s", escape_bytes(piece, space, sizeof space).ptr);
        rest = str_skip(rest, piece.len);
    }
    return width;
}

bool print_check(bool written, struct error *error)
{
    return (written && !ferror(stdout)) ||
           error_set(error, "cannot write the output: %s", strerror(errno));
}

int print_finish(int status)
{
    struct error error;
    if (status == EXIT_OK && !print_check(fflush(stdout) == 0, &error)) {
        return print_failure(EXIT_RUNTIME, &error);
    }
    return status;
}

/* An error in a file or a flag starts with its place, as a compiler's does, so it has no prefix. */
int print_failure(int status, const struct error *error)
{
    fprintf(stderr, "%s%s\n", status == EXIT_USAGE ? "" : "retryd: ", error->text);
    return status;
}

int print_misuse(const struct error *error)
{
    fprintf(stderr, "retryd: %s\nTry `retryd --help`.\n", error->text);
    return EXIT_USAGE;
}
