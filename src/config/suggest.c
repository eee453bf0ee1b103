/* Ranks words by edit distance. */
#include "config/suggest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    COMPARED_LENGTH = 40,
    SHORTEST_PART = 3,
    PART_DISTANCE = 2,
};

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, COMPARED_LENGTH);
    size_t b_length = strnlen(b, COMPARED_LENGTH);
    size_t cost[COMPARED_LENGTH + 1][COMPARED_LENGTH + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1])) {
                best = MIN(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

static bool is_part_of(const char *part, const char *whole)
{
    return strlen(part) >= SHORTEST_PART && strcasestr(whole, part);
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    size_t distance = edit_distance(suggestion->typed, word);
    /* "retries" for max_retries is many edits away, and still plain. */
    if (is_part_of(suggestion->typed, word) || is_part_of(word, suggestion->typed)) {
        distance = MIN(distance, PART_DISTANCE);
    }
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = word;
        suggestion->distance = distance;
    }
}

bool suggestion_is_likely(const struct suggestion *suggestion)
{
    return suggestion->nearest &&
           suggestion->distance <= (strnlen(suggestion->typed, COMPARED_LENGTH) + 1) / 2;
}

bool suggestion_append(const struct suggestion *suggestion, struct error *error)
{
    if (suggestion_is_likely(suggestion)) {
        error_set(error, "%s; did you mean \"%s\"?", error->text, suggestion->nearest);
    }
    return false;
}
