/*
 * Reads HTTP/1 heads in two passes. The first finds the empty line and counts the lines before it,
 * which sizes the one allocation; the second splits the copy into fields.
 */
#include "h1/parse.h"

#include "h1/framing.h"
#include "h1/syntax.h"

#include <stdlib.h>

enum section {
    SECTION_REQUEST,
    SECTION_RESPONSE,
    SECTION_REQUEST_TRAILERS,
    SECTION_RESPONSE_TRAILERS,
};

enum {
    MAX_EMPTY_LINES = 8, /* before a start line: some peers end a body with a spare one */
    OPENING_BYTES = 32,  /* of an unfinished request line, looked at to recognise garbage */
};

/* Set in `scanned`, beside the offset, once the start line has been found sound. */
#define START_LINE_CHECKED (UINT32_C(1) << 31)

static const char not_a_request[] = "the request line is malformed";
static const char not_a_response[] = "the status line is malformed";
static const char bad_version[] = "the HTTP version is not 1.0 or 1.1";
static const char too_many_fields[] = "there are more than 4096 fields";

static struct h1_parsed refuse(const char *cause)
{
    enum h1_verdict verdict = cause == bad_version       ? H1_BAD_VERSION
                              : cause == too_many_fields ? H1_TOO_LARGE
                                                         : H1_MALFORMED;
    return (struct h1_parsed){.verdict = verdict, .cause = cause};
}

static bool is_trailers(enum section section)
{
    return section == SECTION_REQUEST_TRAILERS || section == SECTION_RESPONSE_TRAILERS;
}

/* Only a response may end a line with a bare LF. */
static inline bool accept_line_end(struct str *rest, enum section section)
{
    return h1_accept(rest, STR("\r\n")) ||
           ((section == SECTION_RESPONSE || section == SECTION_RESPONSE_TRAILERS) &&
            h1_accept(rest, STR("\n")));
}

/* Most of a head's bytes are in values, so this skips eight at a time while none is a control. */
static struct str take_text(struct str *rest)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    const char *start = rest->ptr;
    for (uint64_t word; rest->len >= sizeof word; *rest = str_skip(*rest, sizeof word)) {
        memcpy(&word, rest->ptr, sizeof word);
        uint64_t below_space = word - ones * ' ';
        uint64_t deletes = (word ^ (ones * 0x7f)) - ones;
        if ((below_space | deletes) & ~word & (ones * 0x80)) {
            break;
        }
    }
    h1_take(rest, H1_TEXT);
    return (struct str){start, (size_t)(rest->ptr - start)};
}

static bool accept_digits(struct str *rest, size_t count, int *number)
{
    int64_t value = 0;
    if (rest->len < count || !str_to_count((struct str){rest->ptr, count}, &value)) {
        return false;
    }
    *number = (int)value;
    *rest = str_skip(*rest, count);
    return true;
}

/* A later 1.x reads as 1.1, and another major version as 0. */
static bool accept_version(struct str *rest, int *version)
{
    int major = 0;
    int minor = 0;
    if (!h1_accept(rest, STR("HTTP/")) || !accept_digits(rest, 1, &major) ||
        !h1_accept(rest, STR(".")) || !accept_digits(rest, 1, &minor)) {
        return false;
    }
    *version = major == 1 ? 10 + (minor > 0) : 0;
    return true;
}

static bool accept_word(struct str *rest, enum h1_class class, struct str *word)
{
    *word = h1_take(rest, class);
    return word->len > 0 && h1_accept(rest, STR(" "));
}

static const char *read_request_line(struct head *head, struct str *rest)
{
    if (!accept_word(rest, H1_TOKEN, &head->method) ||
        !accept_word(rest, H1_TARGET, &head->target) || !accept_version(rest, &head->version) ||
        !accept_line_end(rest, SECTION_REQUEST)) {
        return not_a_request;
    }
    return head->version == 0 ? bad_version : NULL;
}

static const char *read_status_line(struct head *head, struct str *rest)
{
    if (!accept_version(rest, &head->version) || !h1_accept(rest, STR(" ")) ||
        !accept_digits(rest, 3, &head->status) || head->status < 100) {
        return not_a_response;
    }
    head->reason = h1_accept(rest, STR(" ")) ? take_text(rest) : STR("");
    if (!accept_line_end(rest, SECTION_RESPONSE)) {
        return not_a_response;
    }
    return head->version == 0 ? bad_version : NULL;
}

static const char *read_start_line(struct head *head, struct str *rest, enum section section)
{
    if (is_trailers(section)) {
        return NULL;
    }
    return section == SECTION_REQUEST ? read_request_line(head, rest)
                                      : read_status_line(head, rest);
}

/* `rest` cannot be empty, because a head ends with a line feed that no field takes. */
static bool starts_with_blank(struct str rest)
{
    return rest.ptr[0] == ' ' || rest.ptr[0] == '\t';
}

static const char *check_framing_field(const struct field *field, const char *line_end,
                                       bool repaired)
{
    if (repaired) {
        return "a framing field is folded or has a space before its colon";
    }
    /* The grammar allows it, but llhttp then reads "chunked" as some other coding. */
    const char *end = field->value.ptr + field->value.len;
    if (field->id == FIELD_TRANSFER_ENCODING && memchr(end, '\t', (size_t)(line_end - end))) {
        return "Transfer-Encoding ends with a tab";
    }
    return NULL;
}

/* A proxy repairs a response's space before a colon and its folded lines (RFC 9112, section 5). */
static const char *read_field(struct field *field, struct str *rest, enum section section)
{
    bool repaired = false;
    field->name = h1_take(rest, H1_TOKEN);
    while (section == SECTION_RESPONSE && starts_with_blank(*rest)) {
        *rest = str_skip(*rest, 1);
        repaired = true;
    }
    if (field->name.len == 0 || !h1_accept(rest, STR(":"))) {
        return "a field line does not start with a name and a colon";
    }
    const char *start = rest->ptr;
    const char *end = NULL;
    for (;;) {
        take_text(rest);
        end = rest->ptr;
        if (!accept_line_end(rest, section)) {
            return "a field holds a control character or does not end with CRLF";
        }
        if (section != SECTION_RESPONSE || !starts_with_blank(*rest)) {
            break;
        }
        memset((char *)end, ' ', (size_t)(rest->ptr - end)); /* in the head's own copy */
        repaired = true;
    }
    field->value = str_trim((struct str){start, (size_t)(end - start)});
    field->id = field_id_for(field->name);
    field->hop_by_hop = (FIELD_BIT(field->id) & FIELDS_HOP_BY_HOP) != 0;
    bool frames = field->id == FIELD_CONTENT_LENGTH || field->id == FIELD_TRANSFER_ENCODING;
    return frames ? check_framing_field(field, end, repaired) : NULL;
}

/* `rest` ends with its only empty line. */
static const char *read_fields(struct head *head, struct str rest, enum section section)
{
    while (!accept_line_end(&rest, section)) {
        struct field field;
        const char *cause = read_field(&field, &rest, section);
        if (cause) {
            return cause;
        }
        head->fields[head->field_count++] = field;
        head->present |= FIELD_BIT(field.id);
    }
    head->present &= ~FIELD_BIT(FIELD_OTHER);
    return NULL;
}

/*
 * Searches from `from` for the first empty line, and counts the lines that it passes. Returns the
 * length up to that line's end, or 0 when there is none.
 */
static size_t find_end(struct str text, size_t from, size_t *line_count)
{
    const char *end = text.ptr + text.len;
    *line_count = 0;
    for (const char *at = text.ptr + from; (at = memchr(at, '\n', (size_t)(end - at))); at++) {
        const char *line_end = at > text.ptr && at[-1] == '\r' ? at - 1 : at;
        if (line_end == text.ptr || line_end[-1] == '\n') {
            return (size_t)(at + 1 - text.ptr);
        }
        ++*line_count;
    }
    return 0;
}

/* Turns another protocol away on its first bytes: its speaker may never send a line end. */
static const char *check_opening(struct str text, enum section section)
{
    if (section == SECTION_RESPONSE) {
        bool fits = str_starts_with(text, STR("HTTP/")) || str_starts_with(STR("HTTP/"), text);
        return fits ? NULL : not_a_response;
    }
    text.len = text.len < OPENING_BYTES ? text.len : OPENING_BYTES;
    bool fits = h1_take(&text, H1_TOKEN).len > 0 && (text.len == 0 || text.ptr[0] == ' ');
    return fits ? NULL : not_a_request;
}

static const char *check_start_line(struct str text, enum section section)
{
    struct head unused;
    return read_start_line(&unused, &text, section);
}

/* Checks what can be checked of a head that has not ended, and notes how far that got. */
static const char *check_unfinished(struct str text, size_t line_count, uint32_t *scanned,
                                    enum section section)
{
    if (text.len == 0 || str_equal(text, STR("\r"))) {
        return NULL; /* This may be an empty line to skip, so no offset is noted yet. */
    }
    bool checked = is_trailers(section) || (*scanned & START_LINE_CHECKED);
    *scanned = (uint32_t)text.len | (checked || line_count > 0 ? START_LINE_CHECKED : 0);
    if (checked) {
        return NULL;
    }
    return line_count > 0 ? check_start_line(text, section) : check_opening(text, section);
}

static struct h1_parsed read_head(struct str text, size_t line_count, enum section section)
{
    size_t capacity = line_count - (!is_trailers(section) && line_count > 0);
    if (capacity > H1_MAX_FIELDS) {
        const char *cause = check_start_line(text, section);
        return refuse(cause ? cause : too_many_fields);
    }
    struct head *head = malloc(sizeof *head + capacity * sizeof(struct field) + text.len);
    if (!head) {
        return (struct h1_parsed){.verdict = H1_NO_MEMORY, .cause = "memory is short"};
    }
    *head = (struct head){.version = 11, .body_length = BODY_NONE};
    struct str rest = {memcpy(head->fields + capacity, text.ptr, text.len), text.len};
    const char *cause = read_start_line(head, &rest, section);
    cause = cause ? cause : read_fields(head, rest, section);
    if (cause) {
        free(head);
        return refuse(cause);
    }
    return (struct h1_parsed){.verdict = H1_COMPLETE, .head = head};
}

static struct str skip_empty_lines(struct str text)
{
    for (int i = 0; i < MAX_EMPTY_LINES && accept_line_end(&text, SECTION_RESPONSE); i++) {
    }
    return text;
}

static struct h1_parsed parse(struct str input, size_t max_bytes, uint32_t *scanned,
                              enum section section)
{
    if (input.len == 0) {
        return (struct h1_parsed){.verdict = H1_INCOMPLETE};
    }
    max_bytes = max_bytes < INT32_MAX ? max_bytes : INT32_MAX;
    struct str text = {input.ptr, input.len < max_bytes ? input.len : max_bytes};
    text = is_trailers(section) ? text : skip_empty_lines(text);

    size_t from = *scanned & ~START_LINE_CHECKED;
    size_t line_count = 0;
    size_t length = find_end(text, from < text.len ? from : text.len, &line_count);
    if (length == 0) {
        const char *cause = check_unfinished(text, line_count, scanned, section);
        if (cause) {
            return refuse(cause);
        }
        return input.len < max_bytes
                   ? (struct h1_parsed){.verdict = H1_INCOMPLETE}
                   : (struct h1_parsed){.verdict = H1_TOO_LARGE,
                                        .cause = "the head is larger than process.max_head"};
    }
    if (from > 0) {
        length = find_end(text, 0, &line_count);
    }
    *scanned = 0;
    struct h1_parsed parsed = read_head((struct str){text.ptr, length}, line_count, section);
    parsed.consumed = (size_t)(text.ptr - input.ptr) + length;
    return parsed;
}

static struct h1_parsed unless(const char *cause, struct h1_parsed parsed)
{
    if (cause) {
        free(parsed.head);
        return refuse(cause);
    }
    return parsed;
}

struct h1_parsed h1_parse_request(struct str input, size_t max_bytes, uint32_t *scanned)
{
    struct h1_parsed parsed = parse(input, max_bytes, scanned, SECTION_REQUEST);
    return parsed.head ? unless(h1_frame_request(parsed.head), parsed) : parsed;
}

struct h1_parsed h1_parse_response(struct str input, size_t max_bytes, uint32_t *scanned,
                                   enum h1_asked asked)
{
    struct h1_parsed parsed = parse(input, max_bytes, scanned, SECTION_RESPONSE);
    return parsed.head ? unless(h1_frame_response(parsed.head, asked == H1_ASKED_HEAD), parsed)
                       : parsed;
}

static bool has_bare_lf(struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\n' && (i == 0 || text.ptr[i - 1] != '\r')) {
            return true;
        }
    }
    return false;
}

struct h1_parsed h1_parse_trailers(struct str input, size_t max_bytes, uint32_t *scanned,
                                   bool lenient)
{
    struct h1_parsed parsed = parse(input, max_bytes, scanned,
                                    lenient ? SECTION_RESPONSE_TRAILERS : SECTION_REQUEST_TRAILERS);
    if (parsed.head) {
        parsed.head->keep_alive = !has_bare_lf((struct str){input.ptr, parsed.consumed});
    }
    return parsed;
}
