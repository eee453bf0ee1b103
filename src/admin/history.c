/* The totals and the last minutes of each upstream, as the admin listener shows them. */
#include "admin/history.h"

#include <stdlib.h>

#define STEP_US (LEDGER_STEP_SECONDS * SECOND_US)

static struct account *ledger_find(const struct ledger *ledger, const char *name)
{
    struct table_entry *entry = table_find(&ledger->by_name, str_from(name));
    return entry != NULL ? CONTAINER_OF(entry, struct account, entry) : NULL;
}

static struct account *ledger_open(struct ledger *ledger, const char *name, enum account_kind kind)
{
    size_t size = strlen(name) + 1;
    struct account *account = calloc(1, sizeof(*account) + size);
    if (account == NULL) {
        return NULL;
    }
    memcpy(account->name, name, size);
    if (!table_insert(&ledger->by_name, &account->entry, str_from(account->name))) {
        free(account);
        return NULL;
    }
    account->kind = kind;
    list_append(&ledger->accounts, &account->link);
    ledger->host_count += kind == ACCOUNT_UNLISTED;
    return account;
}

static void ledger_close(struct ledger *ledger, struct account *account)
{
    ledger->host_count -= account->kind == ACCOUNT_UNLISTED;
    table_remove(&ledger->by_name, &account->entry);
    list_remove(&account->link);
    free(account->steps);
    free(account);
}

static bool is_busy(const struct tally *tally, const struct protection_view *view)
{
    static const struct tally empty;
    return memcmp(tally, &empty, sizeof(empty)) != 0 || view->active + view->waiting > 0;
}

static void ledger_post(struct ledger *ledger, struct account *account, const struct tally *tally)
{
    account->busy_step = ledger->step;
    tally_merge(&account->total, tally);
    if (account->steps == NULL) {
        account->steps = calloc(LEDGER_STEPS, sizeof(*account->steps));
    }
    /* What is there at the start may have gathered over days. */
    if (account->steps != NULL && ledger->now_us > ledger->start_us) {
        tally_merge(&account->steps[ledger->step % LEDGER_STEPS], tally);
    }
}

static void ledger_post_shared(struct ledger *ledger, const struct tally *tally,
                               const struct protection_view *view)
{
    if (!is_busy(tally, view)) {
        return;
    }
    struct account *account = ledger_find(ledger, LEDGER_SHARED_NAME);
    if (account == NULL) {
        account = ledger_open(ledger, LEDGER_SHARED_NAME, ACCOUNT_SHARED);
    }
    if (account != NULL) {
        account->view.active += view->active;
        account->view.waiting += view->waiting;
        ledger_post(ledger, account, tally);
    }
}

static bool ledger_has_room(const struct ledger *ledger, const struct tally *tally)
{
    bool failing = tally->requests[REQUEST_FAILURE] + tally->requests[REQUEST_REJECTED] > 0;
    return ledger->host_count < LEDGER_HOSTS + (failing ? LEDGER_FAILING_HOSTS : 0);
}

static void on_upstream(struct upstream *upstream, void *context)
{
    struct ledger *ledger = context;
    upstream_lock(upstream);
    struct tally tally = upstream->tally;
    upstream->tally = (struct tally){0};
    struct protection_view view = protection_view(&upstream->protection, ledger->now_us);
    struct budget_settings budget = upstream->protection.settings.budget;
    upstream_unlock(upstream);

    bool busy = is_busy(&tally, &view);
    struct account *account = ledger_find(ledger, upstream->name);
    if (account == NULL && upstream->listed) {
        account = ledger_open(ledger, upstream->name, ACCOUNT_LISTED);
    } else if (account == NULL && busy && ledger_has_room(ledger, &tally)) {
        account = ledger_open(ledger, upstream->name, ACCOUNT_UNLISTED);
    }
    if (account == NULL) {
        ledger_post_shared(ledger, &tally, &view);
        return;
    }
    account->present = true;
    account->view = view;
    account->budget = budget;
    if (busy) {
        ledger_post(ledger, account, &tally);
    }
}

static bool ledger_keeps(const struct ledger *ledger, const struct account *account)
{
    if (account->kind == ACCOUNT_UNLISTED) {
        return ledger->step - account->busy_step < LEDGER_IDLE_STEPS;
    }
    return account->present || account->kind == ACCOUNT_SHARED;
}

static void account_clear_steps(struct account *account, int64_t after, int64_t last)
{
    for (int64_t step = time_max(after, last - LEDGER_STEPS) + 1; step <= last; step++) {
        account->steps[step % LEDGER_STEPS] = (struct tally){0};
    }
}

int64_t ledger_collect(struct ledger *ledger, int64_t now_us)
{
    ledger->now_us = now_us;
    LIST_EACH (node, &ledger->accounts) {
        struct account *account = CONTAINER_OF(node, struct account, link);
        account->present = false;
        account->view = (struct protection_view){.tokens = account->view.tokens};
    }
    registry_visit(ledger->registry, on_upstream, ledger);
    struct tally retired = tally_take_retired();
    ledger_post_shared(ledger, &retired, &(struct protection_view){0});

    /* The counts above belong to the step that was in progress, so it ends only now. */
    int64_t ended = ledger->step;
    ledger->step = (now_us - ledger->start_us) / STEP_US;
    LIST_EACH (node, &ledger->accounts) {
        struct account *account = CONTAINER_OF(node, struct account, link);
        if (!ledger_keeps(ledger, account)) {
            ledger_close(ledger, account);
        } else if (account->steps != NULL) {
            account_clear_steps(account, ended, ledger->step);
        }
    }
    return ledger->start_us + (ledger->step + 1) * STEP_US;
}

struct tally ledger_activity(const struct ledger *ledger, const struct account *account, int age,
                             int count)
{
    struct tally sum = {0};
    for (int i = age; account->steps != NULL && i < age + count && i <= ledger->step; i++) {
        tally_merge(&sum, &account->steps[(ledger->step - i) % LEDGER_STEPS]);
    }
    return sum;
}

void ledger_init(struct ledger *ledger, struct registry *registry, int64_t now_us)
{
    *ledger = (struct ledger){.registry = registry, .start_us = now_us};
    list_init(&ledger->accounts);
    ledger_collect(ledger, now_us);
}

void ledger_fini(struct ledger *ledger)
{
    LIST_EACH (node, &ledger->accounts) {
        ledger_close(ledger, CONTAINER_OF(node, struct account, link));
    }
    table_fini(&ledger->by_name);
}
