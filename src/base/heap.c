/* No node's key is less than its parent's. A node's children form a list. */
#include "base/heap.h"

#include <stddef.h>

static void put(struct heap_node **place, struct heap_node *node)
{
    *place = node;
    if (node) {
        node->place = place;
    }
}

/* Makes one tree of two. The caller sets its root's `sibling` and `place`. */
static struct heap_node *meld(struct heap_node *first, struct heap_node *second)
{
    struct heap_node *parent = second->key < first->key ? second : first;
    struct heap_node *child = parent == first ? second : first;
    put(&child->sibling, parent->child);
    put(&parent->child, child);
    return parent;
}

/* Melding in pairs and then backwards is what keeps a removal logarithmic on average. */
static struct heap_node *meld_list(struct heap_node *list)
{
    struct heap_node *pairs = NULL;
    while (list) {
        struct heap_node *first = list, *second = list->sibling;
        list = second ? second->sibling : NULL;
        first = second ? meld(first, second) : first;
        first->sibling = pairs;
        pairs = first;
    }
    struct heap_node *tree = NULL;
    while (pairs) {
        struct heap_node *pair = pairs;
        pairs = pair->sibling;
        tree = tree ? meld(pair, tree) : pair;
    }
    return tree;
}

void heap_insert(struct heap *heap, struct heap_node *node)
{
    node->child = NULL;
    struct heap_node *root = heap->least ? meld(heap->least, node) : node;
    root->sibling = NULL;
    put(&heap->least, root);
}

void heap_remove(struct heap_node *node)
{
    struct heap_node *heir = meld_list(node->child);
    if (heir) {
        put(&heir->sibling, node->sibling);
    }
    put(node->place, heir ? heir : node->sibling);
}
