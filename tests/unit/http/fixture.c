/* Heads from text. */
#include "fixture.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const struct head *head_from(const char *format, ...)
{
    static struct head *recent[4];
    static size_t count;
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ck_assert(length > 0 && (size_t)length + strlen("\r\n\r\n") <= sizeof text);

    struct str input = {text, (size_t)(str_put(text + length, STR("\r\n\r\n")) - text)};
    struct h1_parsed parsed =
        str_starts_with(input, STR("HTTP/"))
            ? h1_parse_response(input, sizeof text, &(uint32_t){0}, H1_ASKED_PLAIN)
            : h1_parse_request(input, sizeof text, &(uint32_t){0});
    ck_assert_msg(parsed.head, "%s: %.*s", parsed.cause, STR_ARGS(input));
    struct head **slot = &recent[count++ % COUNT_OF(recent)];
    free(*slot);
    *slot = parsed.head;
    return parsed.head;
}
