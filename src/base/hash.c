/*
 * SipHash-1-3, with the seed as the first half of its key. Credentials are hashed with it, and a
 * plain mixer could be run backwards from one known credential to the seed. OpenSSL offers SipHash
 * only through a context on the heap.
 */
#include "base/hash.h"

#include "base/rng.h"

#include <endian.h>
#include <sys/auxv.h>

struct sip {
    uint64_t v0, v1, v2, v3;
};

static uint64_t salt;

static inline uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(struct sip *sip)
{
    sip->v0 += sip->v1;
    sip->v2 += sip->v3;
    sip->v1 = rotate(sip->v1, 13) ^ sip->v0;
    sip->v3 = rotate(sip->v3, 16) ^ sip->v2;
    sip->v0 = rotate(sip->v0, 32) + sip->v3;
    sip->v2 += sip->v1;
    sip->v1 = rotate(sip->v1, 17) ^ sip->v2;
    sip->v3 = rotate(sip->v3, 21) ^ sip->v0;
    sip->v2 = rotate(sip->v2, 32);
}

static inline void absorb(struct sip *sip, uint64_t word)
{
    sip->v3 ^= word;
    sip_round(sip);
    sip->v0 ^= word;
}

uint64_t hash_bytes(uint64_t seed, struct str bytes)
{
    struct sip sip = {seed ^ 0x736f6d6570736575U, 0x646f72616e646f6dU, seed ^ 0x6c7967656e657261U,
                      0x7465646279746573U};
    uint64_t last = (uint64_t)bytes.len << 56;
    for (uint64_t word = 0; bytes.len >= sizeof word; bytes = str_skip(bytes, sizeof word)) {
        memcpy(&word, bytes.ptr, sizeof word);
        absorb(&sip, le64toh(word));
    }
    uint64_t tail = 0;
    while (bytes.len > 0) {
        tail = tail << 8 | (unsigned char)bytes.ptr[--bytes.len];
    }
    absorb(&sip, last | tail);
    sip.v2 ^= 0xff;
    sip_round(&sip);
    sip_round(&sip);
    sip_round(&sip);
    return sip.v0 ^ sip.v1 ^ sip.v2 ^ sip.v3;
}

uint64_t hash_combine(uint64_t first, uint64_t second)
{
    return rng_next(&(struct rng){rng_next(&(struct rng){first}) ^ second});
}

/* The kernel hands each program 16 random bytes, so this can neither fail nor block. */
__attribute__((constructor)) static void choose_salt(void)
{
    salt = hash_bytes(0, (struct str){(const char *)getauxval(AT_RANDOM), 16});
}

uint64_t hash_salt(void)
{
    return salt;
}
