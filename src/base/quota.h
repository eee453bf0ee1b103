/* An amount that any thread may draw on, up to a limit. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeros has nothing taken. */
struct quota {
    _Atomic int64_t taken;
};

/* Takes all of `amount` or, when that would pass `limit`, none of it. */
static inline bool quota_take(struct quota *quota, int64_t amount, int64_t limit)
{
    int64_t taken = quota->taken;
    while (amount <= limit - taken) {
        if (atomic_compare_exchange_weak(&quota->taken, &taken, taken + amount)) {
            return true;
        }
    }
    return false;
}

static inline void quota_give_back(struct quota *quota, int64_t amount)
{
    quota->taken -= amount;
}
