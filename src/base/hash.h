/* Hashes for tables and keys. They may change between releases, so none is stored or sent. */
#pragma once

#include "base/str.h"

/* Whoever lacks the seed can neither choose collisions nor learn the seed from hashes. */
uint64_t hash_bytes(uint64_t seed, struct str bytes);

/* One hash from two hashes or numbers. Their order matters. It hides neither of them. */
uint64_t hash_combine(uint64_t first, uint64_t second);

/* A secret seed that is the same throughout this process, and differs in the next. */
uint64_t hash_salt(void);
