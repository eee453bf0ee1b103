/* Both the raw and the decoded bytes are bounded, so no compression ratio can cost more. */
#define ZLIB_CONST
#include "body/preview.h"

#include <stdlib.h>
#include <sys/param.h>
#include <zlib.h>

enum {
    /* zlib's largest window, and the flag that has it take both gzip's wrapper and deflate's. */
    ANY_WRAPPER = MAX_WBITS + 32,
    /* A compressed body may spend some bytes on its header and tables before any text. */
    CODING_OVERHEAD = 4096,
};

struct preview {
    bool inflating;
    bool done;
    z_stream inflater;
    size_t limit, raw_limit;
    size_t raw_length;
    char *text; /* the same as `raw` unless it is inflating */
    char raw[];
};

static bool is_compression(struct str coding)
{
    return str_equal_nocase(coding, STR("gzip")) || str_equal_nocase(coding, STR("x-gzip")) ||
           str_equal_nocase(coding, STR("deflate"));
}

bool preview_reads_coding(struct str coding)
{
    return coding.len == 0 || is_compression(coding) || str_equal_nocase(coding, STR("identity"));
}

struct preview *preview_new(const struct head *response, size_t limit)
{
    struct str coding = head_value(response, FIELD_CONTENT_ENCODING);
    bool inflating = is_compression(coding);
    size_t raw_limit = limit + (inflating ? CODING_OVERHEAD : 0);
    struct preview *preview = malloc(sizeof *preview + raw_limit + (inflating ? limit : 0));
    if (!preview) {
        return NULL;
    }
    *preview = (struct preview){
        .inflating = inflating,
        .done = !preview_reads_coding(coding),
        .limit = limit,
        .raw_limit = raw_limit,
        .text = preview->raw + (inflating ? raw_limit : 0),
    };
    preview->inflater.next_out = (Bytef *)preview->text;
    preview->inflater.avail_out = (uInt)limit;
    if (inflating && inflateInit2(&preview->inflater, ANY_WRAPPER) != Z_OK) {
        free(preview);
        return NULL;
    }
    return preview;
}

void preview_free(struct preview *preview)
{
    if (preview && preview->inflating) {
        inflateEnd(&preview->inflater);
    }
    free(preview);
}

static void take(struct preview *preview, struct str data)
{
    memcpy(preview->raw + preview->raw_length, data.ptr, data.len);
    preview->raw_length += data.len;
    preview->done = preview->raw_length == preview->raw_limit;
    if (preview->inflating) {
        preview->inflater.next_in = (const Bytef *)data.ptr;
        preview->inflater.avail_in = (uInt)data.len;
        int result = inflate(&preview->inflater, Z_SYNC_FLUSH);
        preview->done |= result != Z_OK || preview->inflater.avail_out == 0;
    }
}

enum stream_status preview_fill(struct preview *preview, struct stream *stream)
{
    while (!preview->done) {
        struct str data;
        enum stream_status status = stream->ops->peek(stream, &data);
        if (status != STREAM_OK) {
            return status;
        }
        data.len = MIN(data.len, preview->raw_limit - preview->raw_length);
        take(preview, data);
        stream->ops->consume(stream, data.len);
    }
    return STREAM_END;
}

struct str preview_text(const struct preview *preview)
{
    return (struct str){preview->text,
                        preview->inflating ? preview->inflater.total_out : preview->raw_length};
}

struct str preview_raw(const struct preview *preview)
{
    return (struct str){preview->raw, preview->raw_length};
}
