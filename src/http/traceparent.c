/* Reads and writes "version-traceid-parentid-flags", in which every digit is lower-case hex. */
#include "http/traceparent.h"

#include <endian.h>

enum {
    TRACE_ID_AT = 3,
    SPAN_ID_AT = TRACE_ID_AT + TRACE_ID_SIZE + 1,
    FLAGS_AT = SPAN_ID_AT + HEX_ID_SIZE + 1,
    FORBIDDEN_VERSION = 0xff,
};

static bool read_hex(const char *digits, size_t count, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < count; i++) {
        char digit = digits[i];
        bool decimal = digit >= '0' && digit <= '9';
        if (!decimal && (digit < 'a' || digit > 'f')) {
            return false;
        }
        *value = *value << 4 | (uint64_t)(decimal ? digit - '0' : digit - 'a' + 10);
    }
    return true;
}

static bool has_layout(struct str value, uint64_t version)
{
    const char *text = value.ptr;
    bool ends = value.len == TRACEPARENT_SIZE || (version > 0 && text[TRACEPARENT_SIZE] == '-');
    return ends && text[TRACE_ID_AT - 1] == '-' && text[SPAN_ID_AT - 1] == '-' &&
           text[FLAGS_AT - 1] == '-';
}

bool traceparent_parse(struct traceparent *parent, struct str value)
{
    struct traceparent read;
    uint64_t version = 0;
    uint64_t flags = 0;
    if (value.len < TRACEPARENT_SIZE || !read_hex(value.ptr, 2, &version) ||
        version == FORBIDDEN_VERSION || !has_layout(value, version) ||
        !read_hex(value.ptr + TRACE_ID_AT, HEX_ID_SIZE, &read.trace_id[0]) ||
        !read_hex(value.ptr + TRACE_ID_AT + HEX_ID_SIZE, HEX_ID_SIZE, &read.trace_id[1]) ||
        !read_hex(value.ptr + SPAN_ID_AT, HEX_ID_SIZE, &read.span_id) ||
        !read_hex(value.ptr + FLAGS_AT, 2, &flags) || !traceparent_has_trace(&read) ||
        read.span_id == 0) {
        return false;
    }
    read.flags = flags & (TRACE_FLAG_SAMPLED | TRACE_FLAG_RANDOM);
    *parent = read;
    return true;
}

bool traceparent_of(struct traceparent *parent, const struct head *request)
{
    if (!head_has(request, FIELD_TRACEPARENT)) {
        return false;
    }
    size_t count = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        count += request->fields[i].id == FIELD_TRACEPARENT;
    }
    return count == 1 && traceparent_parse(parent, head_value(request, FIELD_TRACEPARENT));
}

/* Every response has an id, so eight digits are made at once, one in each byte of a word. */
static void put_eight_digits(char *out, uint32_t value)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t word = value;
    word = (word | word << 16) & 0x0000ffff0000ffffU;
    word = (word | word << 8) & 0x00ff00ff00ff00ffU;
    word = (word | word << 4) & 0xf * ones;
    uint64_t letters = (word + 6 * ones) >> 4 & ones;
    word = htobe64(word + '0' * ones + letters * ('a' - '0' - 10));
    memcpy(out, &word, sizeof word);
}

struct str hex_id_format(uint64_t id, char text[HEX_ID_SIZE])
{
    put_eight_digits(text, (uint32_t)(id >> 32));
    put_eight_digits(text + 8, (uint32_t)id);
    return (struct str){text, HEX_ID_SIZE};
}

struct str trace_id_format(const struct traceparent *parent, char text[TRACE_ID_SIZE])
{
    hex_id_format(parent->trace_id[0], text);
    hex_id_format(parent->trace_id[1], text + HEX_ID_SIZE);
    return (struct str){text, TRACE_ID_SIZE};
}

struct str traceparent_format(const struct traceparent *parent, char text[TRACEPARENT_SIZE])
{
    str_put(text, STR("00-"));
    trace_id_format(parent, text + TRACE_ID_AT);
    text[SPAN_ID_AT - 1] = '-';
    hex_id_format(parent->span_id, text + SPAN_ID_AT);
    *str_put(text + FLAGS_AT - 1, STR("-0")) = (char)('0' + parent->flags);
    return (struct str){text, TRACEPARENT_SIZE};
}
