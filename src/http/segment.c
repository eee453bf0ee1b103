/*
 * Guesses whether a path's segment is an id, from each run of letters and digits in it. In doubt it
 * is a word: an id that is missed only gets a route of its own, but a word taken for an id makes
 * two routes share their failures.
 */
#include "http/segment.h"

#include <sys/param.h>

enum kind {
    LOWER = 1,
    UPPER = 2,
    DIGIT = 4,
    NOT_HEX = 8,
};

/* What a run of letters and digits is made of. */
struct run {
    size_t length;
    unsigned kinds;
    size_t numbers;        /* stretches of digits */
    size_t longest_number; /* in digits */
    size_t longest_word;   /* in small letters */
    size_t jumps;          /* places where a digit comes before, or no small letter after */
};

/* 0 for a byte that separates runs. */
static unsigned kind_of(char c)
{
    if (c >= 'a' && c <= 'z') {
        return c <= 'f' ? LOWER : LOWER | NOT_HEX;
    }
    if (c >= 'A' && c <= 'Z') {
        return c <= 'F' ? UPPER : UPPER | NOT_HEX;
    }
    return c >= '0' && c <= '9' ? DIGIT : 0;
}

static struct run measure_run(struct str text)
{
    struct run run = {0};
    /* Most runs are words, and small letters at the start need none of the counting below. */
    for (; run.length < text.len && (kind_of(text.ptr[run.length]) & LOWER); run.length++) {
        run.kinds |= kind_of(text.ptr[run.length]);
    }
    size_t digits = 0, letters = run.longest_word = run.length;
    for (unsigned kind = 0; run.length < text.len && (kind = kind_of(text.ptr[run.length])) != 0;
         run.length++) {
        run.kinds |= kind;
        run.jumps += run.length > 0 && (!(kind & LOWER) || digits > 0);
        digits = kind == DIGIT ? digits + 1 : 0;
        run.numbers += digits == 1;
        run.longest_number = MAX(run.longest_number, digits);
        letters = kind & LOWER ? letters + 1 : 0;
        run.longest_word = MAX(run.longest_word, letters);
    }
    return run;
}

/* Words, even in camelCase, are mostly small letters in a row. Random text is not. */
static bool is_random(const struct run *run)
{
    bool spelled = run->numbers == 0 && (run->longest_word == 0 || run->longest_word >= 5);
    if (spelled || run->length < 8) {
        return false;
    }
    /* A longer run gives more evidence, so a smaller share of jumps will do. */
    return run->length < 14 ? run->jumps * 2 >= run->length
                            : run->jumps * 3 >= run->length || run->numbers >= 2;
}

/* As in "v1p1beta1". */
static bool is_version(struct str text, const struct run *run)
{
    return run->length >= 2 && run->length <= 12 && text.ptr[0] == 'v' &&
           kind_of(text.ptr[1]) == DIGIT && !(run->kinds & UPPER);
}

static bool is_id(struct str text, const struct run *run)
{
    /* Names hold short numbers: "sha256", "x509", "gpt-4", "utf-16". */
    if (run->longest_number >= (run->kinds == DIGIT ? 3 : 4)) {
        return true;
    }
    /* Git abbreviates a hash to seven digits. */
    if (run->length >= 7 && !(run->kinds & NOT_HEX)) {
        return true;
    }
    return is_random(run) && !is_version(text, run);
}

bool segment_is_id(struct str segment)
{
    unsigned kinds = 0;
    for (size_t at = 0; at < segment.len; at++) {
        struct str text = str_skip(segment, at);
        struct run run = measure_run(text);
        kinds |= run.kinds;
        /* A number that comes first is the id, whatever follows: "7.json", "12-a-title". */
        if (kinds == DIGIT || is_id(text, &run)) {
            return true;
        }
        at += run.length;
        /* Escapes and mail addresses come from data. */
        if (at < segment.len && (segment.ptr[at] == '%' || (segment.ptr[at] == '@' && at > 0))) {
            return true;
        }
    }
    return false;
}
