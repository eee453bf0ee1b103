/* Chained buckets that double when full. A handful of entries share one, and need no hash. */
#include "base/table.h"

#include "base/hash.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    HANDFUL = 4
};

/* A key of one word is a hash or a counter, which needs only to be mixed with the seed. */
static uint64_t hash_key(const struct table *table, struct str key)
{
    uint64_t word = 0;
    if (key.len != sizeof word) {
        return hash_bytes(table->seed, key);
    }
    memcpy(&word, key.ptr, sizeof word);
    return hash_combine(table->seed, word);
}

static struct table_entry **bucket_for(const struct table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void link_entry(struct table *table, struct table_entry *entry)
{
    struct table_entry **bucket = bucket_for(table, entry->hash);
    entry->next = *bucket;
    *bucket = entry;
}

static bool grow(struct table *table)
{
    struct table old = *table;
    size_t bucket_count = MAX(1, old.count * 2);
    struct table_entry **buckets = calloc(bucket_count, sizeof(struct table_entry *));
    if (!buckets) {
        return false;
    }
    table->buckets = buckets;
    table->bucket_count = bucket_count;
    if (old.bucket_count == 0) {
        /* Peers choose some keys; a randomised address keeps them from choosing collisions. */
        table->seed = (uintptr_t)buckets;
    }
    for (size_t i = 0; i < old.bucket_count; i++) {
        while (old.buckets[i]) {
            struct table_entry *entry = old.buckets[i];
            old.buckets[i] = entry->next;
            link_entry(table, entry);
        }
    }
    free(old.buckets);
    return true;
}

void table_fini(struct table *table)
{
    free(table->buckets);
    *table = (struct table){0};
}

struct table_entry *table_find(const struct table *table, struct str key)
{
    if (table->count == 0) {
        return NULL;
    }
    bool hashed = table->bucket_count > 1;
    uint64_t hash = hashed ? hash_key(table, key) : 0;
    struct table_entry *entry = *bucket_for(table, hash);
    while (entry && ((hashed && entry->hash != hash) || !str_equal(entry->key, key))) {
        entry = entry->next;
    }
    return entry;
}

struct table_entry *table_next(const struct table *table, const struct table_entry *entry)
{
    struct table_entry *next = entry ? entry->next : NULL;
    size_t bucket = entry ? (size_t)(bucket_for(table, entry->hash) - table->buckets) + 1 : 0;
    while (!next && bucket < table->bucket_count) {
        next = table->buckets[bucket++];
    }
    return next;
}

bool table_insert(struct table *table, struct table_entry *entry, struct str key)
{
    if (table->count == (table->buckets ? MAX(table->bucket_count, HANDFUL) : 0) && !grow(table)) {
        return false;
    }
    entry->key = key;
    entry->hash = hash_key(table, key);
    link_entry(table, entry);
    table->count++;
    return true;
}

void table_remove(struct table *table, struct table_entry *entry)
{
    struct table_entry **place = bucket_for(table, entry->hash);
    while (*place != entry) {
        place = &(*place)->next;
    }
    *place = entry->next;
    table->count--;
}
