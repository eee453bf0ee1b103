/* An endpoint is a URL less its query, spelled in one way. */
#pragma once

#include "http/url.h"

/* As origin_format, but with no port where that is the scheme's own. */
struct str endpoint_spell_origin(const struct origin *origin, char text[ORIGIN_TEXT_SIZE]);

static inline struct str endpoint_of_url(struct str url)
{
    return str_cut(&url, '?');
}
