/* The types of an option's value: how each is read, printed and described. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "config/option_spec.h"

#include <stdio.h>

struct value_input {
    const struct option_spec *option;
    const char *text;    /* trimmed, not empty, and as long-lived as the config */
    const char *file;    /* that relative paths start from, or NULL */
    struct arena *arena; /* the config's */
    struct error *error; /* gets the cause alone, which must not repeat `text` */
};

struct value_type {
    const char *noun; /* for the manual */
    bool (*parse)(const struct value_input *input, void *value);
    /* Only the types of a struct policy have it. */
    void (*print)(const struct option_spec *option, const void *value, FILE *out);
    /* Spells a bound; NULL where there are none. */
    const char *(*format_bound)(double bound, char *text);
    size_t size;
    bool is_set;    /* the items of a list all go into one value */
    bool is_text;   /* the value is a const char * */
    bool is_secret; /* never shown in an error */
    /* For the JSON Schema: the type besides a string, and what a string matches, in lower case. */
    const char *json_type;
    const char *pattern;
};

/* Numbers and words, in value.c. */
extern const struct value_type type_boolean, type_count, type_workers, type_number, type_ratio,
    type_size, type_duration, type_timeout, type_hedge, type_choice, type_switch, type_preset,
    type_mode;

/* The same, or the word auto, which is stored as AUTO. */
extern const struct value_type type_auto_count, type_auto_ratio, type_auto_duration,
    type_auto_timeout;

/* The terms of HTTP, in value_http.c. */
extern const struct value_type type_condition, type_status, type_method, type_path_prefix, type_url,
    type_host, type_server_name, type_text, type_field_prefix, type_field_value, type_one_url,
    type_webhook_secret;

/* Names and places, in value_place.c. */
extern const struct value_type type_name, type_file, type_listen_address, type_cidr,
    type_name_server, type_host_rule, type_socket_path, type_secret;

/* The servers that retryd logs in to, in value_server.c. */
extern const struct value_type type_redis_url, type_sentinel, type_parent_url;

/* Whether `text` is one of the words in `words`, which | separates, in any case. */
bool value_is_one_of(const char *text, const char *words);

/* A copy that lives as long as the config, or NULL with the error set. */
char *value_copy(const struct value_input *input, struct str text);

/* Prints a value or list of a struct policy as a user would write it. */
void value_print(const struct option_spec *option, const void *value, FILE *out);
