/* An intrusive priority queue: a pairing heap, which allocates nothing and so cannot fail. */
#pragma once

#include <stdint.h>

struct heap_node {
    int64_t key;
    struct heap_node *child, *sibling;
    struct heap_node **place; /* the pointer that leads here */
};

/* All zeros is an empty heap. It must not move while it has nodes. */
struct heap {
    struct heap_node *least;
};

/* The node's key is set, and stays as it is until the node is removed. */
void heap_insert(struct heap *heap, struct heap_node *node);
void heap_remove(struct heap_node *node);
