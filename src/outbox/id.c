/* Spells and reads the ids of deliveries. */
#include "outbox/id.h"

enum {
    NONCE_DIGITS = 16,
    SEQ_DIGITS = 12,
};

static const char digits[] = "0123456789abcdef";

static char *put_hex(char *out, int64_t number, int count)
{
    while (count-- > 0) {
        *out++ = digits[(uint64_t)number >> (4 * count) & 15];
    }
    return out;
}

struct str delivery_id_format(struct delivery_id id, char text[DELIVERY_ID_SIZE])
{
    char *end = put_hex(str_put(text, STR("msg_")), id.nonce, NONCE_DIGITS);
    *put_hex(end, id.seq, SEQ_DIGITS) = '\0';
    return (struct str){text, DELIVERY_ID_SIZE - 1};
}

static bool take_hex(struct str *text, size_t count, int64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < count; i++) {
        const char *digit = memchr(digits, text->ptr[i], sizeof digits - 1);
        if (!digit) {
            return false;
        }
        value = value << 4 | (uint64_t)(digit - digits);
    }
    *number = (int64_t)value;
    *text = str_skip(*text, count);
    return true;
}

bool delivery_id_parse(struct str text, struct delivery_id *id)
{
    if (text.len != DELIVERY_ID_SIZE - 1 || !str_starts_with(text, STR("msg_"))) {
        return false;
    }
    text = str_skip(text, STR("msg_").len);
    return take_hex(&text, NONCE_DIGITS, &id->nonce) && take_hex(&text, SEQ_DIGITS, &id->seq);
}
