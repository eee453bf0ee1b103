/*
 * Matches a Location against an upstream's url. It is read as the most lenient client would read
 * it: browsers take a backslash for a slash and "%2e" for a dot, and drop tabs.
 */
#include "http/location.h"

/* Returns what precedes the first of `stops`, and leaves the rest with that byte. */
static struct str take_until(struct str *rest, const char *stops)
{
    struct str taken = {rest->ptr, 0};
    while (taken.len < rest->len && !strchr(stops, taken.ptr[taken.len])) {
        taken.len++;
    }
    *rest = str_skip(*rest, taken.len);
    return taken;
}

/* Takes the scheme and authority, if there are any. False when they are not the upstream's. */
static bool take_origin(struct str *location, const struct url *upstream)
{
    /* A server on a Unix socket knows itself by the Host that it is sent. */
    enum scheme scheme = upstream->origin.scheme == SCHEME_HTTPS ? SCHEME_HTTPS : SCHEME_HTTP;
    struct str written = take_until(location, "/");
    if (!str_starts_with(*location, STR("//"))) {
        return written.len == 0;
    }
    if (written.len > 0 &&
        !str_equal_nocase(written, scheme == SCHEME_HTTPS ? STR("https:") : STR("http:"))) {
        return false;
    }
    *location = str_skip(*location, 2);
    struct origin theirs, ours;
    return !origin_parse(&theirs, scheme, take_until(location, "/?#")) &&
           !origin_parse(&ours, scheme, upstream->authority) && theirs.port == ours.port &&
           strcmp(theirs.host, ours.host) == 0;
}

/* How many dots a segment is made of; 0 when it holds anything else. */
static size_t count_dots(struct str segment)
{
    size_t dots = 0;
    while (str_take(&segment, STR(".")) || str_take_nocase(&segment, STR("%2e"))) {
        dots++;
    }
    return segment.len == 0 ? dots : 0;
}

/* An empty segment adds no depth, since many servers merge slashes. */
static bool climbs_out(struct str path)
{
    int depth = 0;
    while (path.len > 0 && depth >= 0) {
        path = str_skip(path, 1);
        struct str segment = take_until(&path, "/\\");
        size_t dots = count_dots(segment);
        if (dots == 2) {
            depth--;
        } else if (dots != 1 && segment.len > 0) {
            depth++;
        }
    }
    return depth < 0;
}

static bool stays_inside(struct str rest)
{
    struct str path = take_until(&rest, "?#");
    return path.len == 0 || (path.ptr[0] == '/' && !str_starts_with(path, STR("//")) &&
                             !str_starts_with(path, STR("/\\")) &&
                             !memchr(path.ptr, '\t', path.len) && !climbs_out(path));
}

bool location_rewrite(struct str location, const struct url *upstream, struct str *rest)
{
    struct str prefix = upstream->path;
    while (prefix.len > 0 && prefix.ptr[prefix.len - 1] == '/') {
        prefix.len--;
    }
    if (location.len == 0 || !take_origin(&location, upstream) ||
        !str_starts_with(location, prefix) || !stays_inside(str_skip(location, prefix.len))) {
        return false;
    }
    *rest = str_skip(location, prefix.len);
    return true;
}
