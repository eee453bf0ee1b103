/* The hash table, the heap, the list and the arena. */
#include "../suite.h"

#include "base/arena.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/recycle.h"
#include "base/rng.h"
#include "base/table.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdlib.h>

START_TEST(a_table_agrees_with_an_array)
{
    static struct {
        struct table_entry entry;
        char key[STR_COUNT_SIZE];
        bool present;
    } items[500];
    struct table table = {0};
    struct rng rng = {1};
    size_t count = 0;
    for (int step = 0; step < 5000; step++) {
        int64_t i = rng_between(&rng, 0, COUNT_OF(items) - 1);
        struct str key = str_from_count((uint64_t)(i * i * i * i), items[i].key);
        ck_assert_ptr_eq(table_find(&table, key), items[i].present ? &items[i].entry : NULL);
        if (items[i].present) {
            table_remove(&table, &items[i].entry);
            count--;
        } else {
            ck_assert(table_insert(&table, &items[i].entry, key));
            count++;
        }
        items[i].present = !items[i].present;
    }
    ck_assert_uint_eq(table.count, count);
    for (struct table_entry *entry = NULL; (entry = table_next(&table, entry)); count--) {
        ck_assert_ptr_eq(table_find(&table, entry->key), entry);
    }
    ck_assert_uint_eq(count, 0);
    table_fini(&table);
    ck_assert_ptr_null(table_next(&table, NULL));
    ck_assert_ptr_null(table_find(&table, STR("1")));
}

START_TEST(a_heap_agrees_with_an_array)
{
    static struct heap_node nodes[200]; /* one with a key of 0 is outside the heap */
    struct heap heap = {0};
    struct rng rng = {1};
    for (int step = 0; step < 5000; step++) {
        struct heap_node *node = &nodes[rng_between(&rng, 0, COUNT_OF(nodes) - 1)];
        node = step % 4 == 0 && heap.least ? heap.least : node;
        if (node->key != 0) {
            heap_remove(node);
            node->key = 0;
        } else {
            node->key = rng_between(&rng, 1, 100);
            heap_insert(&heap, node);
        }
        int64_t least = INT64_MAX;
        for (size_t i = 0; i < COUNT_OF(nodes); i++) {
            least = nodes[i].key != 0 && nodes[i].key < least ? nodes[i].key : least;
        }
        ck_assert_int_eq(heap.least ? heap.least->key : INT64_MAX, least);
    }
}

START_TEST(a_list_can_be_emptied_while_it_is_walked)
{
    struct list list;
    struct list nodes[3];
    list_init(&list);
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        list_append(&list, &nodes[i]);
    }
    size_t seen = 0;
    LIST_EACH (node, &list) {
        ck_assert_ptr_eq(node, &nodes[seen++]);
        list_remove(node);
    }
    ck_assert_uint_eq(seen, COUNT_OF(nodes));
    ck_assert(list_is_empty(&list));
}

START_TEST(an_arena_gives_clean_aligned_memory)
{
    struct arena arena = {0};
    const char *first = arena_copy(&arena, (struct str){"abc", 2});
    for (size_t size = 1; size < 100000; size *= 3) {
        char *memory = arena_alloc(&arena, size, 1);
        ck_assert_uint_eq((uintptr_t)memory % alignof(max_align_t), 0);
        ck_assert(memory[0] == 0 && memory[size - 1] == 0);
        memset(memory, 0xff, size);
    }
    ck_assert_str_eq(first, "ab");
    ck_assert_ptr_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
    arena_fini(&arena);
}

START_TEST(a_recycled_block_holds_what_was_asked_for)
{
    void *blocks[300] = {0};
    struct rng rng = {1};
    recycle_start();
    for (int i = 0; i < 100000; i++) {
        void **block = &blocks[rng_between(&rng, 0, COUNT_OF(blocks) - 1)];
        size_t size = (size_t)rng_between(&rng, 1, 1400);
        (i % 8 == 0 ? free : recycle_free)(*block);
        *block = i % 7 == 0 ? malloc(size) : recycle_alloc(size);
        if (malloc_usable_size(*block) < size) {
            ck_abort_msg("a block of %zu bytes was too small", size);
        }
        memset(*block, 0xff, size);
    }
    recycle_stop();
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        recycle_free(blocks[i]);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_recycled_block_holds_what_was_asked_for);
    tcase_add_test(tests, a_table_agrees_with_an_array);
    tcase_add_test(tests, a_heap_agrees_with_an_array);
    tcase_add_test(tests, a_list_can_be_emptied_while_it_is_walked);
    tcase_add_test(tests, an_arena_gives_clean_aligned_memory);
}
