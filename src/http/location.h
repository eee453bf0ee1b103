/* Which redirects point back into an upstream, so that a mapped listener can keep them. */
#pragma once

#include "http/url.h"

/*
 * Whether `location` points into `upstream`: to its origin, and below its path. It may be a whole
 * URL, "//host/path" or an absolute path. `rest` is then all that follows the upstream's path. It
 * is empty or starts with "/", "?" or "#", and the caller must put a "/" before it if it has none.
 *
 * False also when a client could take `rest` for another host, or when its dot segments climb out.
 */
bool location_rewrite(struct str location, const struct url *upstream, struct str *rest);
