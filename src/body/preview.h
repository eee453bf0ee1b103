/*
 * The start of a response's body, read ahead so that rules can look at it. It keeps the bytes as
 * they came, for the client, and a bounded copy with gzip or deflate undone. Only the first
 * member of a gzip body is read, and deflate only in its zlib wrapper.
 */
#pragma once

#include "stream/stream.h"

struct preview;

/* At most `limit` bytes are decoded. NULL when memory is short. */
struct preview *preview_new(const struct head *response, size_t limit);

/* Takes NULL. */
void preview_free(struct preview *preview);

/*
 * Takes in what the stream has. STREAM_END when there will be no more to look at: the body has
 * ended, the limit is reached, or its coding cannot be read.
 */
enum stream_status preview_fill(struct preview *preview, struct stream *stream);

struct str preview_text(const struct preview *preview);

/* What was taken from the stream. The client gets it first. */
struct str preview_raw(const struct preview *preview);

/* Whether a preview can undo this content coding. */
bool preview_reads_coding(struct str coding);
