/* One server that can be dialed: a replica of a listed upstream, or an unlisted host. */
#pragma once

#include "tls/tls.h"

#include <stdatomic.h>

/* It owns nothing that it points to. */
struct endpoint {
    const struct origin *origin;
    struct str name;      /* as origin_format writes it */
    struct str authority; /* for Host */
    struct str prefix;    /* the path of its url */
    struct tls_context *tls;
    const struct cidr_list *deny; /* may be NULL */
    /*
     * Connections are shared between endpoints of one name and variant. It is 0 when the name says
     * it all, and otherwise stands for the `tls` and `deny` that the connection was made under.
     */
    uint64_t variant;
    _Atomic int64_t avoid_until_us; /* after a failed dial, other replicas go first */
};
