/*
 * Preloaded into a program, makes one chosen allocation fail.
 *
 * The file named by FAIL_ALLOCATION holds a countdown, which a test may set at any time. Each
 * allocation takes one off, and the one that finds zero fails. The rest go to the next allocator,
 * which may be a sanitizer's. SPARED_LIBRARY names one more library whose allocations all succeed.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Libraries whose own allocations are not counted, since their failures are not ours to handle. */
static const char *const spared[] = {"/libc.so",   "/ld-",    "san.so",
                                     "/libcrypto", "/libssl", "/libcares"};

static const char *also_spared;
static atomic_long *countdown;

__attribute__((constructor)) static void map_countdown(void)
{
    const char *path = getenv("FAIL_ALLOCATION");
    int file = path ? open(path, O_RDWR) : -1;

    also_spared = getenv("SPARED_LIBRARY");
    countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (countdown == MAP_FAILED) {
        abort();
    }
    close(file);
}

static bool is_spared(const void *caller)
{
    Dl_info object;

    if (!dladdr(caller, &object)) {
        return true;
    }
    for (size_t i = 0; i < sizeof spared / sizeof *spared; i++) {
        if (strstr(object.dli_fname, spared[i])) {
            return true;
        }
    }
    return also_spared && strstr(object.dli_fname, also_spared);
}

static bool must_fail(const void *caller)
{
    if (!countdown || *countdown < 0 || is_spared(caller) || atomic_fetch_sub(countdown, 1) != 0) {
        return false;
    }
    errno = ENOMEM;
    return true;
}

/* The first allocations come before any constructor, so each function finds its successor itself.
 */
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

void *malloc(size_t size)
{
    return must_fail(__builtin_return_address(0)) ? NULL : NEXT(malloc)(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return must_fail(__builtin_return_address(0)) ? NULL : NEXT(calloc)(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return must_fail(__builtin_return_address(0)) ? NULL : NEXT(realloc)(ptr, size);
}

/* These allocate inside libc, which is spared, so they are failed from outside it. */

void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    return must_fail(__builtin_return_address(0)) ? NULL : NEXT(reallocarray)(ptr, nmemb, size);
}

char *strdup(const char *s)
{
    return must_fail(__builtin_return_address(0)) ? NULL : NEXT(strdup)(s);
}

char *strndup(const char *string, size_t n)
{
    return must_fail(__builtin_return_address(0)) ? NULL : NEXT(strndup)(string, n);
}

int asprintf(char **ptr, const char *fmt, ...)
{
    va_list arguments;
    va_start(arguments, fmt);
    int length = must_fail(__builtin_return_address(0)) ? -1 : vasprintf(ptr, fmt, arguments);
    va_end(arguments);
    return length;
}
