/* A set-associative table: a key has one short row, so nothing is allocated or swept. */
#include "intercept/memo.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The key's place in its row, or else the place of the entry that ends first. */
static int find(const struct memo_entry row[MEMO_ROW_SIZE], uint64_t key)
{
    int first_to_end = 0;
    for (int i = 0; i < MEMO_ROW_SIZE; i++) {
        if (row[i].key == key) {
            return i;
        }
        first_to_end = row[i].until_us < row[first_to_end].until_us ? i : first_to_end;
    }
    return first_to_end;
}

bool memo_holds(const struct memo *memo, uint64_t key, int64_t now_us)
{
    const struct memo_entry *row = memo->rows[key % MEMO_ROWS];
    pthread_mutex_lock(&lock);
    struct memo_entry entry = row[find(row, key)];
    pthread_mutex_unlock(&lock);
    return entry.key == key && entry.until_us > now_us;
}

bool memo_keep(struct memo *memo, uint64_t key, int64_t now_us, int64_t until_us)
{
    struct memo_entry *row = memo->rows[key % MEMO_ROWS];
    pthread_mutex_lock(&lock);
    struct memo_entry *entry = &row[find(row, key)];
    bool held = entry->key == key && entry->until_us > now_us;
    *entry = (struct memo_entry){key, until_us};
    pthread_mutex_unlock(&lock);
    return held;
}
