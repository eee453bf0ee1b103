/* An id is 64 random bits. A path can hold a secret, so only log.access lets it be logged. */
#include "call/identity.h"

#include "call/timeline.h"

uint64_t request_id_new(void)
{
    uint64_t id = rng_next(loop_rng());
    return id + (id == 0);
}

void request_id_add(struct edits *edits, uint64_t id)
{
    edits_replace(edits, FIELD_RETRYD_REQUEST_ID, hex_id_format(id, edits->digits[edits->count]));
}

static bool find_trace(const struct request *request, struct traceparent *parent)
{
    if (request->timeline) {
        *parent = request->timeline->parent;
        return traceparent_has_trace(parent);
    }
    return request->head && traceparent_of(parent, request->head);
}

void request_log(const struct request *request, enum log_level level, const char *event,
                 const struct log_field *fields, size_t count)
{
    struct log_field all[MAX_REQUEST_LOG_FIELDS + 3];
    struct traceparent parent;
    char id[HEX_ID_SIZE];
    char trace[TRACE_ID_SIZE];
    bool needs_path = request->head && log_has_access();
    if (request->internal) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        all[i] = fields[i];
        needs_path = needs_path && strcmp(fields[i].name, "path") != 0;
    }
    if (needs_path) {
        all[count++] = LOG_STR("path", request_path_without_query(request));
    }
    all[count++] = LOG_STR("id", hex_id_format(request->id, id));
    if (find_trace(request, &parent)) {
        all[count++] = LOG_STR("trace", trace_id_format(&parent, trace));
    }
    log_write(level, event, all, count);
}
