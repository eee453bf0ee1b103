/* Fails each allocation of a load in turn. The linker sends the calls here. */
#include "fixture.h"

#include <errno.h>
#include <stdlib.h>

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names */
void *__real_realloc(void *old, size_t size);
void *__wrap_realloc(void *old, size_t size);
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

static long countdown; /* the allocation that brings it to 0 fails */

void *__wrap_realloc(void *old, size_t size)
{
    errno = ENOMEM;
    return --countdown == 0 ? NULL : __real_realloc(old, size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return --countdown == 0 ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

/* This arena replaces the real one, so that each of its allocations is a calloc that can fail. */
struct arena_block {
    struct arena_block *older;
    max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    struct arena_block *block = __wrap_calloc(1, sizeof *block + count * size);
    if (!block) {
        return NULL;
    }
    block->older = arena->newest;
    arena->newest = block;
    return block->data;
}

char *arena_copy(struct arena *arena, struct str text)
{
    char *copy = arena_alloc(arena, text.len + 1, 1);
    return copy && text.len > 0 ? memcpy(copy, text.ptr, text.len) : copy;
}

void arena_fini(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}

static const char file[] = "x-a: &a {preset: queue, hosts: [a, '*.a']}\n"
                           "listeners: [{upstream: a}, {address: 'systemd:x'}]\n"
                           "fleet: {redis: 'redis://a:b@c'}\n"
                           "upstreams:\n"
                           "  a:\n"
                           "    <<: *a\n"
                           "    url: https://a\n"
                           "    tls: {ca_file: a, server_name: a}\n"
                           "    routes: [{path_prefix: /a, methods: GET}]\n";

START_TEST(every_shortage_is_an_error)
{
    long failing = 0;
    do {
        countdown = ++failing;
        bool loaded = try_load(file) != NULL;
        bool failed_one = countdown <= 0;
        ck_assert_msg(loaded != failed_one, "allocation %ld: %s", failing, load_error.text);
        ck_assert_msg(loaded || strstr(load_error.text, " memory"), "%s", load_error.text);
    } while (countdown <= 0);
    countdown = 0;
    ck_assert_int_gt(failing, 100);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_shortage_is_an_error);
}
