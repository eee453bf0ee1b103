/* The libnghttp2 session of a connection, whose events reach the connection and its streams. */
#pragma once

#include "h2/connection.h"

/* Follows h2_connection_init. When memory is short, it undoes that too and returns false. */
bool h2_session_start(struct h2_connection *connection);
