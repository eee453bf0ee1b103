/* What a head's fields say about where its body ends and what becomes of the connection. */
#pragma once

#include "http/head.h"

/* Each completes `head` and returns NULL, or a constant phrase that says why it is refused. */
const char *h1_frame_request(struct head *head);
const char *h1_frame_response(struct head *head, bool answers_head);
