/* The search domains of resolv.conf, and the names that they make of a host. */
#pragma once

#include <stdbool.h>

enum {
    SEARCH_MAX_DOMAINS = 32, /* as many as Kubernetes allows; the rest are ignored */
    SEARCH_DOMAIN_SIZE = 256,
    SEARCH_NAME_SIZE = 1024,
};

struct search {
    int ndots;
    int count;
    char domains[SEARCH_MAX_DOMAINS][SEARCH_DOMAIN_SIZE];
};

/* Takes the text of resolv.conf, which LOCALDOMAIN and RES_OPTIONS override. */
void search_init(struct search *search, const char *resolv_conf);

/* Writes the absolute name to try at `step`, from 1 up. False when the search is over. */
bool search_name(const struct search *search, const char *host, int step,
                 char name[SEARCH_NAME_SIZE]);
