/* The file's format. */
#pragma once

enum {
    SCHEMA_APPLICATION_ID = 0x72747279, /* "rtry" */
    SCHEMA_VERSION = 1,
};

/* The numbers of these two are in the file, and in the text of statements. */
enum delivery_state {
    DELIVERY_PENDING = 0,
    DELIVERY_DELIVERED = 1,
    DELIVERY_FAILED = 2,
};

enum endpoint_state {
    ENDPOINT_UP = 0,
    ENDPOINT_DOWN = 1, /* it gets only probes */
    ENDPOINT_DISABLED = 2,
    ENDPOINT_UNROUTED = 3, /* the config no longer has its upstream */
};

/* Makes the tables of an empty file. */
extern const char schema_sql[];
