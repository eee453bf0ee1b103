/* Makes up HTTP/1 messages: sound ones, and ones with the oddities that smuggling relies on. */
#pragma once

#include "message.h"

struct sample {
    char text[2048];
    size_t length;
};

/* Exactly one valid message, with a payload that is written to `body`. */
void generate_sound(struct rng *rng, enum message_kind kind, struct sample *message,
                    struct sample *body);

/* A message that may be valid, and may have bytes after its end. */
void generate_odd(struct rng *rng, enum message_kind kind, struct sample *message);

static inline struct str sample_text(const struct sample *sample)
{
    return (struct str){sample->text, sample->length};
}
