/* Finds the payload and the end of an HTTP/1 body. Chunk framing is read a byte at a time. */
#include "h1/body.h"

#include "h1/syntax.h"

_Static_assert(sizeof(struct h1_body) <= 16, "every idle connection holds one");

/* What the next byte of a chunked body belongs to. */
enum state {
    STATE_FIRST_DIGIT,
    STATE_SIZE,
    STATE_AFTER_SIZE,
    STATE_EXTENSION,
    STATE_SIZE_LF,
    STATE_DATA,
    STATE_DATA_LF,
    STATE_TRAILERS,
    STATE_MALFORMED,
};

void h1_body_init(struct h1_body *body, const struct head *head)
{
    if (head->body_length != BODY_UNKNOWN) {
        uint64_t length = head->body_length == BODY_NONE ? 0 : (uint64_t)head->body_length;
        *body = (struct h1_body){.framing = H1_FRAMING_LENGTH, .remaining = length};
    } else if (head->chunked) {
        *body = (struct h1_body){.framing = H1_FRAMING_CHUNKED,
                                 .state = STATE_FIRST_DIGIT,
                                 .lenient = head->status != 0};
    } else {
        h1_body_init_until_close(body);
    }
}

void h1_body_init_until_close(struct h1_body *body)
{
    *body = (struct h1_body){.framing = H1_FRAMING_UNTIL_CLOSE, .remaining = UINT64_MAX};
}

static int hex_value(char byte)
{
    if (byte >= '0' && byte <= '9') {
        return byte - '0';
    }
    int letter = byte | 0x20;
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

static enum state after_size(char byte)
{
    switch (byte) {
    case '\r':
        return STATE_SIZE_LF;
    case ';':
        return STATE_EXTENSION;
    case ' ':
    case '\t':
        return STATE_AFTER_SIZE;
    default:
        return STATE_MALFORMED;
    }
}

static enum state in_size(struct h1_body *body, char byte)
{
    int digit = hex_value(byte);
    if (digit < 0) {
        return body->state == STATE_SIZE ? after_size(byte) : STATE_MALFORMED;
    }
    if (body->remaining > INT64_MAX / 16) {
        return STATE_MALFORMED;
    }
    body->remaining = body->remaining * 16 + (uint64_t)digit;
    return STATE_SIZE;
}

static enum state in_extension(char byte)
{
    if (byte == '\r') {
        return STATE_SIZE_LF;
    }
    return h1_is(byte, H1_TEXT) ? STATE_EXTENSION : STATE_MALFORMED;
}

static enum state at_line_feed(struct h1_body *body, char byte)
{
    body->line_bytes = 0;
    if (byte != '\n') {
        return STATE_MALFORMED;
    }
    if (body->state == STATE_DATA_LF) {
        return STATE_FIRST_DIGIT;
    }
    return body->remaining > 0 ? STATE_DATA : STATE_TRAILERS;
}

static enum state advance(struct h1_body *body, char byte)
{
    if (++body->line_bytes > H1_MAX_CHUNK_LINE) {
        return STATE_MALFORMED;
    }
    switch (body->state) {
    case STATE_FIRST_DIGIT:
    case STATE_SIZE:
        return in_size(body, byte);
    case STATE_AFTER_SIZE:
        return after_size(byte);
    case STATE_EXTENSION:
        return in_extension(byte);
    case STATE_DATA:
        return byte == '\r' ? STATE_DATA_LF : STATE_MALFORMED;
    default:
        return at_line_feed(body, byte);
    }
}

/* A bare LF is read as the CRLF that it stands for. */
static void read_byte(struct h1_body *body, char byte)
{
    bool follows_cr = body->state == STATE_SIZE_LF || body->state == STATE_DATA_LF;
    if (byte == '\n' && !follows_cr && body->lenient) {
        body->repaired = true;
        body->state = (uint8_t)advance(body, '\r');
    }
    if (body->state != STATE_MALFORMED) {
        body->state = (uint8_t)advance(body, byte);
    }
}

enum h1_body_step h1_body_next(struct h1_body *body, struct str *input)
{
    if (body->framing != H1_FRAMING_CHUNKED) {
        return body->remaining > 0 ? H1_BODY_DATA : H1_BODY_END;
    }
    for (;; *input = str_skip(*input, 1)) {
        if (body->state == STATE_DATA && body->remaining > 0) {
            return H1_BODY_DATA;
        }
        if (body->state >= STATE_TRAILERS) {
            return body->state == STATE_TRAILERS ? H1_BODY_TRAILERS : H1_BODY_MALFORMED;
        }
        if (input->len == 0) {
            return H1_BODY_MORE;
        }
        read_byte(body, input->ptr[0]);
    }
}
