/* A delivery's id: "msg_", then its random part and its row's number, in hexadecimal. */
#pragma once

#include "base/str.h"

enum {
    DELIVERY_ID_SIZE = sizeof "msg_" + 16 + 12
};

struct delivery_id {
    int64_t seq, nonce;
};

/* Terminates the text. */
struct str delivery_id_format(struct delivery_id id, char text[DELIVERY_ID_SIZE]);
bool delivery_id_parse(struct str text, struct delivery_id *id);
