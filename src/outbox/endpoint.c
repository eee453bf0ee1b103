/* Spells an endpoint's origin as its owner would. */
#include "outbox/endpoint.h"

struct str endpoint_spell_origin(const struct origin *origin, char text[ORIGIN_TEXT_SIZE])
{
    struct str name = origin_format(origin, text);
    struct str usual = origin->scheme == SCHEME_HTTPS ? STR(":443") : STR(":80");
    if (origin->scheme != SCHEME_UNIX && str_ends_with(name, usual)) {
        name.len -= usual.len;
    }
    return name;
}
