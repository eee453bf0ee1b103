/* Makes up HTTP/1 messages. */
#include "generate.h"

#include <stdio.h>

#define PICK(rng, choices) str_from((choices)[rng_next(rng) % COUNT_OF(choices)])

static const char *const request_lines[] = {
    "GET / HTTP/1.1\r\nHost: a\r\n",         "POST /a%20b/../c?d=e&f HTTP/1.1\r\nhost: a:80\r\n",
    "PUT http://a/b HTTP/1.1\r\nHOST:a\r\n", "OPTIONS * HTTP/1.1\r\nHost: [::1]\r\n",
    "\r\nDELETE /a HTTP/1.1\r\nHost: a\r\n", "QUERY /a HTTP/1.1\r\nHost: a\r\n",
};
static const char *const status_lines[] = {
    "HTTP/1.1 200 OK\r\n",
    "HTTP/1.1 503 Service Unavailable\r\n",
    "HTTP/1.1 404 \r\n",
    "HTTP/1.1 529\r\n",
};
static const char *const fields[] = {
    "Accept: */*\r\n",
    "X-Empty:\r\n",
    "X-Padded: \t a  b \t\r\n",
    "Set-Cookie: a=b; c=\"d,e\"\r\n",
    "X-Text: caf\xc3\xa9 and more than eight bytes\r\n",
    "Connection: keep-alive, X-Hop\r\n",
    "X-Hop: 1\r\n",
    "TE: trailers, gzip\r\n",
    "Via: 1.1 a\r\n",
};
static const char *const payloads[] = {
    "a", "0\r\n\r\n", "\r\n", "GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n",
};
static const char *const extensions[] = {"", "", "", ";a", ";a=b", ";a=\"b;c\""};

static const char *const odd_lines[] = {
    "Content-Length: 0\r\n",
    "Content-Length: 5\r\n",
    "Content-Length: 005\r\n",
    "Content-Length: 5, 5\r\n",
    "Content-Length : 5\r\n",
    "Content_Length: 5\r\n",
    "Transfer-Encoding: chunked\r\n",
    "Transfer-Encoding:\tCHUNKED \r\n",
    "Transfer-Encoding: gzip\r\n",
    "Transfer-Encoding: gzip, chunked\r\n",
    "Transfer-Encoding: chunked, gzip\r\n",
    "Transfer-Encoding: identity\r\n",
    "Transfer-Encoding:\r\n chunked\r\n",
    "Transfer-Encoding:\r\n",
    "Connection: Content-Length, Transfer-Encoding, Host\r\n",
    "Connection: close\r\n",
    " folded\r\n",
    "X-Bare: a\n",
    "\r\n",
};
static const char *const odd_bytes[] = {
    "\r", "\n", "\r\n", " ", "\t", "\v", ",", ";", ":", "\"", "0", "1", "f", "x", "-", "+", "\xa0",
};
static const char *const odd_statuses[] = {"100", "103", "204", "205", "304"};

static void splice(struct sample *sample, size_t at, size_t removed, struct str text)
{
    memmove(sample->text + at + text.len, sample->text + at + removed,
            sample->length - at - removed);
    str_put(sample->text + at, text);
    sample->length += text.len - removed;
}

static void add(struct sample *sample, struct str text)
{
    splice(sample, sample->length, 0, text);
}

static void add_number(struct sample *sample, const char *format, size_t number)
{
    char text[64];
    snprintf(text, sizeof text, format, number);
    add(sample, str_from(text));
}

static void add_fields(struct rng *rng, struct sample *message, int most)
{
    for (int64_t count = rng_between(rng, 0, most); count > 0; count--) {
        add(message, PICK(rng, fields));
    }
}

static void add_chunks(struct rng *rng, struct sample *message, struct str body)
{
    for (size_t size = 1; size > 0; body = str_skip(body, size)) {
        size = (size_t)rng_between(rng, body.len > 0, (int64_t)body.len);
        add_number(message, rng_next(rng) % 2 ? "%zx" : "%03zX", size);
        add(message, PICK(rng, extensions));
        add(message, STR("\r\n"));
        add(message, (struct str){body.ptr, size});
        add(message, size > 0 ? STR("\r\n") : STR(""));
    }
    add_fields(rng, message, 1);
    add(message, STR("\r\n"));
}

void generate_sound(struct rng *rng, enum message_kind kind, struct sample *message,
                    struct sample *body)
{
    enum {
        UNFRAMED,
        BY_LENGTH,
        BY_CHUNKS
    } framing = (int)rng_between(rng, UNFRAMED, BY_CHUNKS);
    bool has_body = kind == MESSAGE_RESPONSE || (kind == MESSAGE_REQUEST && framing != UNFRAMED);
    message->length = body->length = 0;
    for (int64_t count = has_body ? rng_between(rng, 0, 3) : 0; count > 0; count--) {
        add(body, PICK(rng, payloads));
    }
    add(message, kind == MESSAGE_REQUEST ? PICK(rng, request_lines) : PICK(rng, status_lines));
    add_fields(rng, message, 2);
    if (framing == BY_LENGTH) {
        add_number(message, "Content-Length: %zu\r\n", has_body ? body->length : 7);
    } else if (framing == BY_CHUNKS) {
        add(message, STR("Transfer-Encoding: chunked\r\n"));
    }
    add_fields(rng, message, 2);
    add(message, STR("\r\n"));
    if (has_body && framing == BY_CHUNKS) {
        add_chunks(rng, message, sample_text(body));
    } else {
        add(message, sample_text(body));
    }
}

static void replace_first(struct sample *message, struct str old, struct str text)
{
    const char *found = memmem(message->text, message->length, old.ptr, old.len);
    if (found) {
        splice(message, (size_t)(found - message->text), old.len, text);
    }
}

static void mutate(struct rng *rng, struct sample *message)
{
    size_t at = rng_next(rng) % message->length;
    const char *line_end = memchr(message->text + at, '\n', message->length - at);
    switch (rng_between(rng, 0, 7)) {
    case 0:
        splice(message, at, 1, STR(""));
        break;
    case 1:
    case 2:
        splice(message, at, rng_next(rng) % 2, PICK(rng, odd_bytes));
        break;
    case 3:
        replace_first(message, STR("HTTP/1.1"), STR("HTTP/1.0"));
        break;
    case 4:
        replace_first(message, STR("200"), PICK(rng, odd_statuses));
        break;
    default:
        splice(message, line_end ? (size_t)(line_end + 1 - message->text) : at, 0,
               PICK(rng, odd_lines));
    }
}

void generate_odd(struct rng *rng, enum message_kind kind, struct sample *message)
{
    struct sample body;
    generate_sound(rng, kind, message, &body);
    for (int64_t count = rng_between(rng, 1, 3); count > 0; count--) {
        mutate(rng, message);
    }
    add(message, PICK(rng, payloads));
}
