/* Fuzzes URLs: one that is accepted names an origin that reads back as itself. */
#include "fuzz.h"

#include "h1/syntax.h"
#include "http/url.h"

void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    struct url url;
    if (url_parse(&url, input)) {
        return;
    }
    /* Both are sent on as they are. */
    FUZZ_REQUIRE(h1_is_all(url.authority, H1_HOST) && h1_is_all(url.path, H1_TARGET));

    char text[ORIGIN_TEXT_SIZE];
    struct url again;
    fuzz_report(url_parse(&again, origin_format(&url.origin, text)));
    FUZZ_REQUIRE(again.origin.scheme == url.origin.scheme && again.origin.port == url.origin.port);
    FUZZ_REQUIRE(strcmp(again.origin.host, url.origin.host) == 0);
}
