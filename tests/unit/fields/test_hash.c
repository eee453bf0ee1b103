/* The keyed hash, and combining hashes. */
#include "../suite.h"

#include "base/hash.h"

/* From OpenSSL's SipHash, with one and three rounds, and a key of 7 followed by zeros. */
static const struct {
    const char *text;
    uint64_t hash;
} vectors[] = {
    {"", 0x2f60731bcf2d318cU},
    {"a", 0xb015f63e6b8733a4U},
    {"1234567", 0xc1466137b38797feU},
    {"12345678", 0x499d9d8c813249d7U},
    {"a text of more than two words", 0x90862ee1033034f2U},
};

START_TEST(the_hash_is_siphash)
{
    ck_assert_uint_eq(hash_bytes(7, str_from(vectors[_i].text)), vectors[_i].hash);
    ck_assert_uint_ne(hash_bytes(8, str_from(vectors[_i].text)), vectors[_i].hash);
}

START_TEST(small_pairs_combine_to_different_hashes)
{
    uint64_t hashes[16 * 16];
    for (size_t i = 0; i < COUNT_OF(hashes); i++) {
        hashes[i] = hash_combine(i / 16, i % 16);
        size_t first = 0;
        while (hashes[first] != hashes[i]) {
            first++;
        }
        ck_assert_uint_eq(first, i);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_hash_is_siphash, 0, COUNT_OF(vectors));
    tcase_add_test(tests, small_pairs_combine_to_different_hashes);
}
