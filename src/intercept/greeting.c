/*
 * Reads just enough of a ClientHello (RFC 8446, section 4.1.2) or of a request line. OpenSSL cannot
 * be asked, because the bytes must stay unread for as long as they may yet go to the server.
 */
#include "intercept/greeting.h"

#include "tls/server.h"

enum {
    RECORD_HEADER_SIZE = 5,
    MAX_RECORD_SIZE = 16 * 1024,
    CLIENT_HELLO = 1,
    /* The handshake's type and length, the version and the random. */
    HELLO_PREFIX_SIZE = 4 + 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ALPN = 16,
    MAX_METHOD_LENGTH = 20,
    MAX_LINE_LENGTH = 16 * 1024,
};

/* These three take what there is, so a hello that is cut short just seems to have less in it. */
static struct str take(struct str *rest, size_t count)
{
    struct str taken = {rest->ptr, count < rest->len ? count : rest->len};
    *rest = str_skip(*rest, taken.len);
    return taken;
}

static size_t take_number(struct str *rest, size_t width)
{
    struct str bytes = take(rest, width);
    size_t number = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        number = number << 8 | (unsigned char)bytes.ptr[i];
    }
    return number;
}

static struct str take_vector(struct str *rest, size_t width)
{
    return take(rest, take_number(rest, width));
}

static void read_server_name(struct str extension, char server_name[ORIGIN_HOST_SIZE])
{
    struct str names = take_vector(&extension, 2);
    take(&names, 1);
    struct origin origin;
    if (!origin_parse(&origin, SCHEME_HTTPS, take_vector(&names, 2)) && !origin.has_port) {
        memcpy(server_name, origin.host, strlen(origin.host) + 1);
    }
}

static bool offers_http(struct str extension)
{
    for (struct str names = take_vector(&extension, 2); names.len > 0;) {
        if (tls_serves_protocol(take_vector(&names, 1))) {
            return true;
        }
    }
    return false;
}

static enum greeting read_hello(struct str hello, char server_name[ORIGIN_HOST_SIZE])
{
    if (hello.len == 0 || hello.ptr[0] != CLIENT_HELLO) {
        return GREETING_OTHER;
    }
    take(&hello, HELLO_PREFIX_SIZE);
    take_vector(&hello, 1); /* the session's id */
    take_vector(&hello, 2); /* cipher suites */
    take_vector(&hello, 1); /* compression methods */
    for (struct str extensions = take_vector(&hello, 2); extensions.len > 0;) {
        size_t type = take_number(&extensions, 2);
        size_t length = take_number(&extensions, 2);
        struct str extension = take(&extensions, length);
        if (extension.len < length) {
            break;
        }
        if (type == EXTENSION_SERVER_NAME) {
            read_server_name(extension, server_name);
        } else if (type == EXTENSION_ALPN && !offers_http(extension)) {
            return GREETING_OTHER;
        }
    }
    return GREETING_TLS;
}

static enum greeting read_record(struct str bytes, char server_name[ORIGIN_HOST_SIZE])
{
    if (bytes.len < RECORD_HEADER_SIZE) {
        return GREETING_TLS_BEGUN;
    }
    take(&bytes, RECORD_HEADER_SIZE - 2);
    size_t length = take_number(&bytes, 2);
    if (length > MAX_RECORD_SIZE) {
        return GREETING_OTHER;
    }
    return bytes.len < length ? GREETING_TLS_BEGUN : read_hello(take(&bytes, length), server_name);
}

/* A whole URL or a CONNECT is meant for a further proxy at the tunnel's end, and is left alone. */
static enum greeting read_request_line(struct str bytes)
{
    size_t length = 0;
    while (length < bytes.len && bytes.ptr[length] >= 'A' && bytes.ptr[length] <= 'Z') {
        length++;
    }
    struct str rest = str_skip(bytes, length);
    struct str gap = take(&rest, 2);
    if (length == 0 || length > MAX_METHOD_LENGTH || !str_starts_with(STR(" /"), gap)) {
        return GREETING_OTHER;
    }
    if (!memchr(rest.ptr, '\n', rest.len)) {
        return rest.len < MAX_LINE_LENGTH ? GREETING_UNCLEAR : GREETING_OTHER;
    }
    struct str line = str_cut(&rest, '\n');
    str_cut(&line, ' ');
    return str_starts_with(line, STR("HTTP/1.")) ? GREETING_HTTP : GREETING_OTHER;
}

enum greeting greeting_read(struct str bytes, char server_name[ORIGIN_HOST_SIZE])
{
    const struct str handshake_record = STR("\x16\x03");
    const struct str http2_preface = STR("PRI * HTTP/2.0\r\n");
    server_name[0] = '\0';
    if (str_starts_with(bytes, http2_preface) || str_starts_with(http2_preface, bytes)) {
        return bytes.len < http2_preface.len ? GREETING_UNCLEAR : GREETING_HTTP;
    }
    if (str_starts_with(bytes, handshake_record)) {
        return read_record(bytes, server_name);
    }
    return str_starts_with(handshake_record, bytes) ? GREETING_UNCLEAR : read_request_line(bytes);
}
