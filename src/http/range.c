/* The rules for continuing a cut download with a range request. */
#include "http/range.h"

#include "base/time.h"
#include "http/date.h"

/* A younger file may change again within the second that its date names (RFC 9110, 8.8.2.2). */
#define SETTLED_US (60 * SECOND_US)

static bool is_strong(struct str etag)
{
    return etag.len >= 2 && etag.ptr[0] == '"' && etag.ptr[etag.len - 1] == '"';
}

static bool has_settled(const struct head *response)
{
    int64_t modified_us = 0, sent_us = 0;
    return date_parse_imf(head_value(response, FIELD_LAST_MODIFIED), &modified_us) &&
           date_parse_imf(head_value(response, FIELD_DATE), &sent_us) &&
           sent_us - modified_us >= SETTLED_US;
}

/* If-Range may carry a date only when there is no tag, not even a weak one (RFC 9110, 13.1.5). */
static enum field_id validator_field(const struct head *response)
{
    return head_has(response, FIELD_ETAG) ? FIELD_ETAG : FIELD_LAST_MODIFIED;
}

struct str range_validator(const struct head *response)
{
    enum field_id id = validator_field(response);
    struct str value = head_value(response, id);
    bool strong = id == FIELD_ETAG ? is_strong(value) : has_settled(response);
    return strong ? value : (struct str){0};
}

bool range_may_resume(const struct head *request, const struct head *response)
{
    return str_equal(request->method, STR("GET")) && response->status == 200 &&
           response->body_length > 0 && head_has(response, validator_field(response));
}

static bool is_count(struct str text, int64_t expected)
{
    int64_t count = 0;
    return str_to_count(text, &count) && count == expected;
}

/* Whether `range` reads "bytes OFFSET-LAST/TOTAL". */
static bool covers_rest(struct str range, int64_t offset, int64_t total)
{
    return range.len > 0 && str_equal_nocase(str_cut(&range, ' '), STR("bytes")) &&
           is_count(str_cut(&range, '-'), offset) && is_count(str_cut(&range, '/'), total - 1) &&
           is_count(range, total);
}

static bool has_parts(const struct head *response)
{
    struct str type = head_value(response, FIELD_CONTENT_TYPE);
    return type.len > 0 &&
           str_equal_nocase(str_trim(str_cut(&type, ';')), STR("multipart/byteranges"));
}

/* Some servers give a compressed and a plain representation the same validator. */
static bool is_same_representation(const struct head *first, const struct head *next)
{
    struct str validator = range_validator(first);
    struct str encoding = head_value(next, FIELD_CONTENT_ENCODING);
    /*
     * In answer to If-Range, a 206 may leave out what the client already knows. It must still
     * repeat the validator, because some servers ignore If-Range.
     */
    return validator.len > 0 && str_equal(validator, head_value(next, validator_field(first))) &&
           (encoding.len == 0 ||
            str_equal_nocase(encoding, head_value(first, FIELD_CONTENT_ENCODING)));
}

bool range_continues(const struct head *first, int64_t offset, const struct head *next)
{
    int64_t total = first->body_length;
    return next->status == 206 && offset < total && next->body_length == total - offset &&
           is_same_representation(first, next) && !has_parts(next) &&
           covers_rest(head_value(next, FIELD_CONTENT_RANGE), offset, total);
}
