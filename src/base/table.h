/* An intrusive hash table keyed by bytes. It owns neither its entries nor their keys. */
#pragma once

#include "base/str.h"

struct table_entry {
    struct table_entry *next;
    struct str key;
    uint64_t hash;
};

/* All zeros is an empty table. */
struct table {
    struct table_entry **buckets;
    size_t bucket_count;
    size_t count;
    uint64_t seed;
};

void table_fini(struct table *table);
struct table_entry *table_find(const struct table *table, struct str key);

/* Walks the entries in no order, from NULL back to NULL. The table must not change meanwhile. */
struct table_entry *table_next(const struct table *table, const struct table_entry *entry);

/* The key must not be in the table yet. False when memory is short. */
bool table_insert(struct table *table, struct table_entry *entry, struct str key);
void table_remove(struct table *table, struct table_entry *entry);
