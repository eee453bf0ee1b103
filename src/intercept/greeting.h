/* Tells from a client's first bytes in a tunnel what it is going to speak. It does no I/O. */
#pragma once

#include "http/url.h"

enum greeting {
    GREETING_UNCLEAR,   /* too short to tell, or empty */
    GREETING_TLS_BEGUN, /* the start of a ClientHello */
    GREETING_TLS,       /* a ClientHello that leaves HTTP possible */
    GREETING_HTTP,      /* an HTTP/1 request for a path, or the HTTP/2 preface */
    GREETING_OTHER,
};

/* With GREETING_TLS, `server_name` is the SNI if that is a valid host name, and otherwise empty. */
enum greeting greeting_read(struct str bytes, char server_name[ORIGIN_HOST_SIZE]);
