/* The rules for continuing a cut download with a range request. */
#include "http/range.h"

static bool is_strong(struct str etag)
{
    return etag.len >= 2 && etag.ptr[0] == '"' && etag.ptr[etag.len - 1] == '"';
}

bool range_can_resume(const struct head *request, const struct head *response)
{
    return str_equal(request->method, STR("GET")) && response->status == 200 &&
           response->body_length > 0 && is_strong(head_value(response, FIELD_ETAG));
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

/* Some servers give a compressed and a plain representation the same tag. */
static bool is_same_representation(const struct head *first, const struct head *next)
{
    struct str etag = head_value(first, FIELD_ETAG);
    struct str encoding = head_value(next, FIELD_CONTENT_ENCODING);
    /* In answer to If-Range, a 206 may leave out what the client already knows. */
    return is_strong(etag) && str_equal(etag, head_value(next, FIELD_ETAG)) &&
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
