/* The cache of leaves, with signatures that can be held up and counted. */
#include "../suite.h"

#include "intercept/authority.h"
#include "intercept/issuer.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_int signatures;
static struct loop *loop;
static struct task task;
static struct issuer *issuer;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_X509_sign(X509 *certificate, EVP_PKEY *key, const EVP_MD *digest);
int __wrap_X509_sign(X509 *certificate, EVP_PKEY *key, const EVP_MD *digest);

int __wrap_X509_sign(X509 *certificate, EVP_PKEY *key, const EVP_MD *digest)
{
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    signatures++;
    return __real_X509_sign(certificate, key, digest);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void on_wake(struct task *woken)
{
    (void)woken;
}

static void set_up(void)
{
    struct error error;
    struct authority authority;
    loop_enter(loop = loop_new());
    task_init(&task, on_wake);
    ck_assert(authority_create(&authority, NULL, &error));
    issuer = issuer_new(&(struct intercept_settings){.authority = &authority}, &error);
    ck_assert_ptr_nonnull(issuer);
    authority_fini(&authority);
    signatures = 0;
}

static void tear_down(void)
{
    issuer_free(issuer);
    task_fini(&task);
    loop_free(loop);
}

static void collect(struct leaf_order *order)
{
    while (!issuer_is_ready(issuer, order)) {
        loop_turn();
    }
    ck_assert_ptr_nonnull(order->leaf);
    issuer_close_order(issuer, order);
}

static void fetch(int number)
{
    char host[ORIGIN_HOST_SIZE];
    struct leaf_order order;
    snprintf(host, sizeof host, "host%d.test", number);
    issuer_order(issuer, &order, host, &task);
    collect(&order);
}

START_TEST(a_slow_signature_holds_up_only_those_who_need_it)
{
    struct leaf_order orders[3];
    fetch(0);
    pthread_mutex_lock(&gate);
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        issuer_order(issuer, &orders[i], "new.test", &task);
        ck_assert(!issuer_is_ready(issuer, &orders[i]));
    }
    fetch(0);
    issuer_close_order(issuer, &orders[0]);
    pthread_mutex_unlock(&gate);
    collect(&orders[1]);
    collect(&orders[2]);
    ck_assert_int_eq(signatures, 2);
}

START_TEST(a_full_cache_forgets_the_longest_unused)
{
    for (int i = 0; i < ISSUER_MAX_LEAVES; i++) {
        fetch(i);
    }
    fetch(0);
    fetch(ISSUER_MAX_LEAVES);
    fetch(0);
    ck_assert_int_eq(signatures, ISSUER_MAX_LEAVES + 1);
    fetch(1);
    ck_assert_int_eq(signatures, ISSUER_MAX_LEAVES + 2);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_slow_signature_holds_up_only_those_who_need_it);
    tcase_add_test(tests, a_full_cache_forgets_the_longest_unused);
}
