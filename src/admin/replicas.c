/* Names each replica by its url's origin and, if that has a name, by the address it resolved to. */
#include "admin/replicas.h"

#include <stdio.h>
#include <stdlib.h>

static char *name_of(const struct replica *replica)
{
    if (replica->address.length == 0) {
        return strdup(replica->url->name);
    }
    char address[ADDRESS_TEXT_SIZE];
    char *name = NULL;
    address_format_ip(&replica->address, address);
    return asprintf(&name, "%s (%s)", replica->url->name, address) < 0 ? NULL : name;
}

struct replica_views replica_views_copy(const struct replica_set *set)
{
    struct replica_views views = {0};
    if (set == NULL) {
        return views;
    }
    size_t count = 0;
    LIST_EACH (node, &set->replicas) {
        count++;
    }
    views.items = count > 0 ? calloc(count, sizeof(*views.items)) : NULL;
    LIST_EACH (node, &set->replicas) {
        const struct replica *replica = CONTAINER_OF(node, struct replica, link);
        char *name = views.items != NULL ? name_of(replica) : NULL;
        if (name != NULL) {
            views.items[views.count++] = (struct replica_view){
                .name = name,
                .url_index = replica->url->index,
                .health = replica->health,
                .serving = replica_is_serving(replica),
                .load = replica->load,
            };
        }
    }
    return views;
}

static int compare(const void *left, const void *right)
{
    const struct replica_view *a = left;
    const struct replica_view *b = right;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : (int)a->url_index - (int)b->url_index;
}

/* Two urls can share an origin, and Prometheus refuses a series that is given twice. */
void replica_views_arrange(struct replica_views *views)
{
    if (views->count < 2) {
        return;
    }
    qsort(views->items, views->count, sizeof(*views->items), compare);
    size_t first = 0; /* of those that share a name */
    for (size_t i = 1; i < views->count; i++) {
        struct replica_view *view = &views->items[i];
        char *numbered = NULL;
        if (strcmp(view->name, views->items[first].name) != 0) {
            first = i;
        } else if (asprintf(&numbered, "%s #%zu", view->name, i - first + 1) >= 0) {
            free(view->name);
            view->name = numbered;
        } else {
            replica_views_clear(views);
        }
    }
}

void replica_views_clear(struct replica_views *views)
{
    for (size_t i = 0; i < views->count; i++) {
        free(views->items[i].name);
    }
    free(views->items);
    *views = (struct replica_views){0};
}
