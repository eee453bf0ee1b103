/* The retry budget. A token that was taken is spent, even if its retry never starts. */
#include "policy/budget.h"

#include <math.h>
#include <sys/param.h>

/* Ten times 0.1 falls short of 1 in floating point. */
#define WHOLE_TOKEN (1 - 1e-9)
#define REFUSAL_MEMORY_US (200 * MILLISECOND_US)
/* Sharing must last this long to restore the reserve, so that a flapping link cannot. */
#define RESERVE_RESTORED_US (60 * SECOND_US)

#define FIRST_LEAN_US (10 * SECOND_US)
#define LONGEST_LEAN_US (160 * SECOND_US)

enum {
    MOST_SURPLUS = 2,
    /* A lean period leaves the bucket empty, so the first refusals after it prove nothing. */
    REFUSALS_AFTER_LEAN = 20,
};

static double share_of_burst(const struct budget *budget)
{
    return (double)budget->settings->burst / budget->fleet_size;
}

static void add_tokens(struct budget *budget, double amount)
{
    double tokens = budget->tokens + amount;
    budget->tokens = tokens < budget->capacity ? tokens : budget->capacity;
}

void budget_resize(struct budget *budget)
{
    /* In a fleet larger than `burst`, a sidecar must still be able to save up one token. */
    budget->capacity = fmax(share_of_burst(budget), fmin(budget->settings->burst, 1));
    add_tokens(budget, 0);
}

void budget_init(struct budget *budget, const struct budget_settings *settings,
                 struct observer *observer, int64_t now_us)
{
    *budget = (struct budget){
        .settings = settings,
        .observer = observer,
        .tokens = settings->burst,
        .refilled_us = now_us,
        .fleet_size = 1,
        .fleet_tokens = settings->burst,
        .fleet_tokens_us = now_us,
    };
    list_init(&budget->queue);
    budget_resize(budget);
}

static double earned_by_time(const struct budget *budget, int64_t since_us, int64_t now_us)
{
    return budget->settings->min_per_second * (double)time_max(now_us - since_us, 0) / SECOND_US;
}

double budget_ratio(const struct budget *budget)
{
    if (budget->settings->ratio != AUTO) {
        return budget->settings->ratio;
    }
    return budget->lean ? BUDGET_LEAN_RATIO : BUDGET_GENEROUS_RATIO;
}

static void set_lean(struct budget *budget, bool lean, int64_t until_us)
{
    budget->lean = lean;
    budget->lean_until_us = until_us;
    budget->refusals = 0;
    observer_tell(budget->observer, (struct change){CHANGE_RATIO, .ratio = budget_ratio(budget)});
}

void budget_on_empty(struct budget *budget, int64_t now_us)
{
    if (budget->settings->ratio != AUTO || budget->lean) {
        return;
    }
    bool relapse = now_us < budget->lean_until_us + budget->lean_us;
    if (!relapse || ++budget->refusals >= REFUSALS_AFTER_LEAN) {
        budget->lean_us = relapse ? time_min(2 * budget->lean_us, LONGEST_LEAN_US) : FIRST_LEAN_US;
        set_lean(budget, true, now_us + budget->lean_us);
    }
}

/* A bucket that has filled up at the lean ratio shows that the trouble is over. */
static void end_lean_if_due(struct budget *budget, int64_t now_us)
{
    double tokens = budget->shared ? budget->fleet_tokens : budget->tokens;
    bool full = tokens >= fmax(budget->settings->burst, REFUSALS_AFTER_LEAN);
    if (full || now_us >= budget->lean_until_us) {
        set_lean(budget, false, time_min(now_us, budget->lean_until_us));
    }
}

void budget_refill(struct budget *budget, int64_t now_us)
{
    if (!budget->shared) {
        add_tokens(budget,
                   earned_by_time(budget, budget->refilled_us, now_us) / budget->fleet_size);
    } else if (now_us - budget->shared_since_us >= RESERVE_RESTORED_US) {
        budget->tokens = fmax(budget->tokens, share_of_burst(budget));
        budget->borrowed = 0;
        budget->shared_since_us = now_us;
    }
    if (budget->lean) {
        end_lean_if_due(budget, now_us);
    }
    /* Threads read the clock at different moments, so time can seem to step back. */
    budget->refilled_us = time_max(budget->refilled_us, now_us);
}

void budget_on_success(struct budget *budget, bool paid)
{
    const struct budget_settings *settings = budget->settings;
    double amount = budget_ratio(budget) + (paid && settings->refund ? 1 : 0);
    if (!budget->shared) {
        add_tokens(budget, amount);
    } else if (settings->enabled) {
        if (budget->earned == 0) {
            budget->first_earned_us = budget->refilled_us;
        }
        budget->last_earned_us = budget->refilled_us;
        budget->earned += amount;
    }
}

static bool take_local(struct budget *budget, int64_t now_us)
{
    budget_refill(budget, now_us);
    if (budget->tokens < WHOLE_TOKEN) {
        return false;
    }
    budget->tokens = fmax(budget->tokens - 1, 0);
    budget->owed += budget->owed < budget->lent;
    return true;
}

enum answer budget_ask(struct budget *budget, struct waiter *waiter, int64_t now_us)
{
    if (!budget->settings->enabled) {
        return ANSWER_GRANTED;
    }
    if (budget->surplus > 0) {
        budget->surplus--;
        return ANSWER_GRANTED;
    }
    if (!budget->shared) {
        return take_local(budget, now_us) ? ANSWER_GRANTED : ANSWER_REFUSED;
    }
    if (now_us < budget->ask_again_us && budget->earned < WHOLE_TOKEN) {
        return ANSWER_REFUSED;
    }
    waiter_enqueue(&budget->queue, waiter);
    budget->queued++;
    return ANSWER_PENDING;
}

static void keep_surplus(struct budget *budget, int tokens)
{
    budget->surplus = MIN(budget->surplus + tokens, MOST_SURPLUS);
}

void budget_withdraw(struct budget *budget, struct waiter *waiter)
{
    if (waiter->answer == ANSWER_PENDING) {
        list_remove(&waiter->link);
        budget->queued--;
    } else if (waiter->answer == ANSWER_GRANTED) {
        keep_surplus(budget, 1);
    }
}

static double share_of_bucket(struct budget *budget, int64_t now_us)
{
    return budget_tokens(budget, now_us) / budget->fleet_size - budget->borrowed;
}

/* The fleet may only be slow, so this takes no more than a share of what its bucket last held. */
static bool borrow(struct budget *budget, int64_t now_us)
{
    budget_refill(budget, now_us);
    if (share_of_bucket(budget, now_us) < WHOLE_TOKEN || !take_local(budget, now_us)) {
        return false;
    }
    budget->borrowed++;
    return true;
}

/* Tokens that came late pay for what was borrowed before any is kept. */
static void take_late_tokens(struct budget *budget, int tokens)
{
    int repaid = MIN(tokens, budget->borrowed);
    budget->borrowed -= repaid;
    add_tokens(budget, repaid);
    keep_surplus(budget, tokens - repaid);
}

bool budget_collect(struct budget *budget, struct waiter *waiter, int64_t now_us)
{
    if (waiter->answer != ANSWER_PENDING) {
        return waiter->answer == ANSWER_GRANTED;
    }
    budget_withdraw(budget, waiter);
    return borrow(budget, now_us);
}

double budget_tokens(struct budget *budget, int64_t now_us)
{
    if (budget->shared) {
        return fmin(budget->fleet_tokens + earned_by_time(budget, budget->fleet_tokens_us, now_us),
                    budget->settings->burst);
    }
    budget_refill(budget, now_us);
    return budget->tokens + budget->surplus;
}

static void answer_oldest(struct budget *budget, bool granted)
{
    budget->queued--;
    waiter_answer(waiter_first(&budget->queue), granted ? ANSWER_GRANTED : ANSWER_REFUSED);
}

static void fall_back(struct budget *budget, int64_t now_us)
{
    add_tokens(budget, budget->earned);
    budget->earned = 0;
    budget->ordered = budget->borrowed = 0;
    while (budget->queued > 0) {
        answer_oldest(budget, take_local(budget, now_us));
    }
}

void budget_lend(struct budget *budget, int64_t now_us)
{
    budget_refill(budget, now_us);
    budget->tokens = fmin(budget->tokens, fmax(share_of_bucket(budget, now_us), 0));
    budget->owed += budget->borrowed;
    budget->lent = budget->owed + (int)budget->tokens;
}

void budget_set_fleet(struct budget *budget, bool shared, int fleet_size, int64_t now_us)
{
    int size = MAX(fleet_size, 1);
    budget_refill(budget, now_us);
    /* The reserve stays as full, or as empty, as it was. */
    budget->tokens = budget->tokens * budget->fleet_size / size;
    budget->fleet_size = size;
    budget_resize(budget);
    if (shared && !budget->shared) {
        budget->shared_since_us = now_us;
        budget->ask_again_us = 0;
    }
    budget->shared = shared;
    if (!shared) {
        fall_back(budget, now_us);
    }
}

struct fleet_order budget_take_order(struct budget *budget)
{
    struct fleet_order order = {.earned = budget->earned,
                                .first_earned_us = budget->first_earned_us,
                                .last_earned_us = budget->last_earned_us};
    budget->earned = 0;
    if (budget->queued > budget->ordered) {
        order.wanted = budget->queued - budget->ordered;
        budget->ordered = budget->queued;
    }
    order.wanted += budget->owed;
    budget->borrowed += budget->owed;
    budget->lent = budget->owed = 0;
    return order;
}

void budget_fill_order(struct budget *budget, int wanted, int granted, int64_t now_us)
{
    budget->ordered = MAX(budget->ordered - wanted, 0);
    int answered = 0;
    for (; answered < wanted && budget->queued > 0; answered++) {
        answer_oldest(budget, answered < granted);
    }
    if (granted > answered) {
        take_late_tokens(budget, granted - answered);
    }
    if (granted < wanted) {
        budget->ask_again_us = now_us + REFUSAL_MEMORY_US;
    }
}

void budget_note_fleet_tokens(struct budget *budget, double tokens, int64_t now_us)
{
    budget->fleet_tokens = tokens;
    budget->fleet_tokens_us = now_us;
}
