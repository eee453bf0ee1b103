/*
 * Reads HTTP/1 heads in two passes. The first finds the empty line and counts the lines before it,
 * which sizes the one allocation; the second splits the copy into fields. Whatever reads a line
 * knows that a line feed ends it, which no class of byte includes, and so checks no length.
 */
#include "h1/parse.h"

#include "base/recycle.h"
#include "h1/framing.h"
#include "h1/syntax.h"

#include <endian.h>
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
    PADDING = 7,         /* after the copy, so that a word can be read at its last byte */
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

static inline const char *skip(const char *at, enum h1_class class)
{
    while (h1_is(*at, class)) {
        at++;
    }
    return at;
}

/* The same for H1_TEXT, in padded text. Most of a head is values, so this reads whole words. */
static const char *skip_text(const char *at)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    for (uint64_t word;; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t below_space = word - ones * ' ';
        uint64_t deletes = (word ^ (ones * 0x7f)) - ones;
        uint64_t controls = (below_space | deletes) & ~word & (ones * 0x80);
        if (controls != 0) {
            at += (unsigned)__builtin_ctzll(controls) / 8;
            return *at == '\t' ? skip(at, H1_TEXT) : at;
        }
    }
}

static struct str between(const char *start, const char *end)
{
    return (struct str){start, (size_t)(end - start)};
}

/* Only a response may end a line with a bare LF. */
static inline bool accept_line_end(const char **at, enum section section)
{
    if ((*at)[0] == '\r' && (*at)[1] == '\n') {
        *at += 2;
        return true;
    }
    bool bare =
        **at == '\n' && (section == SECTION_RESPONSE || section == SECTION_RESPONSE_TRAILERS);
    *at += bare;
    return bare;
}

static inline bool accept_byte(const char **at, char byte)
{
    if (**at != byte) {
        return false;
    }
    ++*at;
    return true;
}

static inline bool accept_digits(const char **at, int count, int *number)
{
    for (*number = 0; count > 0 && **at >= '0' && **at <= '9'; count--) {
        *number = *number * 10 + (*(*at)++ - '0');
    }
    return count == 0;
}

/* A later 1.x reads as 1.1, and another major version as 0. */
static inline bool accept_version(const char **at, uint8_t *version)
{
    int major = 0;
    int minor = 0;
    if (!accept_byte(at, 'H') || !accept_byte(at, 'T') || !accept_byte(at, 'T') ||
        !accept_byte(at, 'P') || !accept_byte(at, '/') || !accept_digits(at, 1, &major) ||
        !accept_byte(at, '.') || !accept_digits(at, 1, &minor)) {
        return false;
    }
    *version = major == 1 ? 10 + (minor > 0) : 0;
    return true;
}

static inline struct str take(const char **at, enum h1_class class)
{
    struct str run = between(*at, skip(*at, class));
    *at += run.len;
    return run;
}

static inline bool accept_word(const char **at, enum h1_class class, struct str *word)
{
    *word = take(at, class);
    return word->len > 0 && accept_byte(at, ' ');
}

static const char *read_request_line(struct head *head, const char **at)
{
    if (!accept_word(at, H1_TOKEN, &head->method) || !accept_word(at, H1_TARGET, &head->target) ||
        !accept_version(at, &head->version) || !accept_line_end(at, SECTION_REQUEST)) {
        return not_a_request;
    }
    return head->version == 0 ? bad_version : NULL;
}

static const char *read_status_line(struct head *head, const char **at)
{
    if (!accept_version(at, &head->version) || !accept_byte(at, ' ') ||
        !accept_digits(at, 3, &head->status) || head->status < 100) {
        return not_a_response;
    }
    head->reason = accept_byte(at, ' ') ? take(at, H1_TEXT) : STR("");
    if (!accept_line_end(at, SECTION_RESPONSE)) {
        return not_a_response;
    }
    return head->version == 0 ? bad_version : NULL;
}

static const char *read_start_line(struct head *head, const char **line, enum section section)
{
    if (is_trailers(section)) {
        return NULL;
    }
    const char *at = *line;
    const char *cause =
        section == SECTION_REQUEST ? read_request_line(head, &at) : read_status_line(head, &at);
    *line = at;
    return cause;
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
static const char *read_field(struct field *field, const char **at, enum section section)
{
    bool repaired = false;
    struct str name = take(at, H1_TOKEN);
    bool named = accept_byte(at, ':');
    if (!named && section == SECTION_RESPONSE) {
        *at = skip(*at, H1_BLANK);
        named = repaired = accept_byte(at, ':');
    }
    if (!named || name.len == 0) {
        return "a field line does not start with a name and a colon";
    }
    /* Only now is it sure to be a line that was counted, for which `field` has room. */
    field->name = name;
    accept_byte(at, ' ');
    const char *start = *at;
    const char *end = NULL;
    for (;;) {
        *at = end = skip_text(*at);
        if (!accept_line_end(at, section)) {
            return "a field holds a control character or does not end with CRLF";
        }
        if (!h1_is(**at, H1_BLANK) || section != SECTION_RESPONSE) {
            break;
        }
        memset((char *)end, ' ', (size_t)(*at - end)); /* in the head's own copy */
        repaired = true;
    }
    field->value = between(start, end);
    if (h1_is(*start, H1_BLANK) || h1_is(end[-1], H1_BLANK)) {
        field->value = str_trim(field->value);
    }
    field->id = field_id_for(field->name);
    field->hop_by_hop = (FIELD_BIT(field->id) & FIELDS_HOP_BY_HOP) != 0;
    bool frames = field->id == FIELD_CONTENT_LENGTH || field->id == FIELD_TRANSFER_ENCODING;
    return frames ? check_framing_field(field, end, repaired) : NULL;
}

/* The text ends with its only empty line. */
static const char *read_fields(struct head *head, const char *at, enum section section)
{
    struct field *field = head->fields;
    uint64_t present = 0;
    for (; h1_is(*at, H1_TOKEN) || !accept_line_end(&at, section); field++) {
        const char *cause = read_field(field, &at, section);
        if (cause) {
            return cause;
        }
        present |= FIELD_BIT(field->id);
    }
    head->field_count = (size_t)(field - head->fields);
    head->present = present & ~FIELD_BIT(FIELD_OTHER);
    return NULL;
}

/*
 * Searches from `from` for the first empty line, and counts the lines that it passes. Returns the
 * length up to that line's end, or 0 when there is none.
 */
static size_t find_end(struct str text, size_t from, size_t *line_count)
{
    const char *end = text.ptr + text.len;
    const char *line = text.ptr + from;
    /* The line under way may have begun before `from`, and is empty only if it just has. */
    for (int i = 0; i < 2 && line > text.ptr && line[-1] != '\n'; i++) {
        line--;
    }
    size_t count = 0;
    for (const char *feed; (feed = memchr(line, '\n', (size_t)(end - line))); line = feed + 1) {
        if (feed - line < 2 && (feed == line || *line == '\r')) {
            *line_count = count;
            return (size_t)(feed + 1 - text.ptr);
        }
        count++;
    }
    *line_count = count;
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

/* `text` has a whole line. */
static const char *check_start_line(struct str text, enum section section)
{
    struct head unused;
    return read_start_line(&unused, &text.ptr, section);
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
    struct head *head =
        recycle_alloc(sizeof *head + capacity * sizeof(struct field) + text.len + PADDING);
    if (!head) {
        return (struct h1_parsed){.verdict = H1_NO_MEMORY, .cause = "memory is short"};
    }
    *head = (struct head){.version = 11, .body_length = BODY_NONE};
    char *copy = memcpy(head->fields + capacity, text.ptr, text.len);
    memset(copy + text.len, 0, PADDING);
    const char *at = copy;
    const char *cause = read_start_line(head, &at, section);
    cause = cause ? cause : read_fields(head, at, section);
    if (cause) {
        free(head);
        return refuse(cause);
    }
    return (struct h1_parsed){.verdict = H1_COMPLETE, .head = head};
}

static struct str skip_empty_lines(struct str text)
{
    for (int i = 0; i < MAX_EMPTY_LINES; i++) {
        if (!str_take(&text, STR("\r\n")) && !str_take(&text, STR("\n"))) {
            break;
        }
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
