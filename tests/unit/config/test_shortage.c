/* Fails each allocation of a load in turn. The linker sends the calls here. */
#include "fixture.h"

#include <errno.h>

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names */
void *__real_realloc(void *old, size_t size);
void *__wrap_realloc(void *old, size_t size);
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__real_arena_alloc(struct arena *arena, size_t count, size_t size);
void *__wrap_arena_alloc(struct arena *arena, size_t count, size_t size);
char *__real_arena_copy(struct arena *arena, struct str text);
char *__wrap_arena_copy(struct arena *arena, struct str text);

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

void *__wrap_arena_alloc(struct arena *arena, size_t count, size_t size)
{
    return --countdown == 0 ? NULL : __real_arena_alloc(arena, count, size);
}

char *__wrap_arena_copy(struct arena *arena, struct str text)
{
    return --countdown == 0 ? NULL : __real_arena_copy(arena, text);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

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
