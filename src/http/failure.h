/* The ways in which an attempt ends without a response. */
#pragma once

enum failure {
    FAILURE_NONE,
    /* The condition `connect-failure`. */
    FAILURE_DNS,
    FAILURE_REFUSED,
    FAILURE_UNREACHABLE,
    FAILURE_CONNECT_TIMEOUT,
    FAILURE_HANDSHAKE,
    /* The condition `reset`. */
    FAILURE_RESET,
    FAILURE_MALFORMED,
    /* The condition `timeout`. */
    FAILURE_TIMEOUT,
    /* Never retried. */
    FAILURE_CERTIFICATE,
    FAILURE_PARENT,   /* a parent proxy has turned the request down */
    FAILURE_DENIED,   /* the address is in forward.deny; says nothing about the upstream */
    FAILURE_SHORTAGE, /* of descriptors or memory here; says nothing about the upstream */
};
