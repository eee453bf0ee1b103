/* Windows and PINGs, on a virtual clock. */
#include "../suite.h"

#include "h2/liveness.h"
#include "h2/window.h"

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    FRAME = 16 * KIB,
};

/* The reader takes each window's worth in `period_us`. Returns when it has had `total`. */
static int64_t transfer(struct h2_window *window, int64_t total, int64_t round_trip_us,
                        int64_t period_us)
{
    int64_t now_us = 0;
    h2_window_init(window, now_us);
    for (int64_t read = 0; read < total; read += FRAME) {
        now_us += period_us * FRAME / window->size;
        h2_window_on_read(window, FRAME, round_trip_us, now_us);
    }
    return now_us;
}

START_TEST(a_window_soon_stops_holding_back_a_long_path)
{
    struct h2_window window;
    int64_t round_trip_us = 50 * MILLISECOND_US;
    ck_assert_int_lt(transfer(&window, INT64_C(64) * MIB, round_trip_us, round_trip_us),
                     10 * round_trip_us);
    ck_assert_int_le(window.size, H2_MAX_WINDOW);
    h2_window_fini(&window);
}
END_TEST

START_TEST(a_window_stays_small_on_a_short_path_or_for_a_slow_reader)
{
    struct h2_window window;
    transfer(&window, INT64_C(64) * MIB, 100, 100);
    ck_assert_int_le(window.size / KIB, 256);
    h2_window_fini(&window);
    transfer(&window, INT64_C(64) * MIB, 50 * MILLISECOND_US, SECOND_US);
    ck_assert_int_eq(window.size, H2_FIRST_WINDOW);
    h2_window_fini(&window);
}
END_TEST

START_TEST(all_windows_together_have_a_limit_and_give_their_share_back)
{
    struct h2_window windows[40];
    for (int round = 0; round < 2; round++) {
        int64_t grown = 0;
        for (int i = 0; i < 40; i++) {
            transfer(&windows[i], INT64_C(32) * MIB, SECOND_US, SECOND_US);
            grown += windows[i].size - H2_FIRST_WINDOW;
        }
        ck_assert(grown <= H2_MAX_GROWTH && grown > H2_MAX_GROWTH - H2_MAX_WINDOW);
        for (int i = 0; i < 40; i++) {
            h2_window_fini(&windows[i]);
        }
    }
}
END_TEST

static const struct h2_liveness upstream = {
    .quiet_us = 5 * SECOND_US, .patience_us = 15 * SECOND_US, .rationed = true};

START_TEST(a_quiet_day_earns_no_second_strike_from_a_grpc_server)
{
    struct h2_liveness liveness = upstream;
    int pings = 0, strikes = 0;
    int64_t last_us = -NEVER_US;
    for (int64_t now_us = 0, until_us = 0; now_us < 86400 * SECOND_US; now_us = until_us) {
        enum h2_liveness_step step = h2_liveness_next(&liveness, now_us, &until_us);
        ck_assert_int_ne(step, H2_GIVE_UP);
        if (step == H2_PING) {
            pings++;
            strikes += now_us - last_us < 300 * SECOND_US;
            last_us = now_us;
            h2_liveness_on_heard(&liveness, now_us);
        }
    }
    ck_assert_int_eq(strikes, 1);
    ck_assert_int_gt(pings, 270);
}
END_TEST

START_TEST(a_silent_peer_is_avoided_and_then_given_up)
{
    struct h2_liveness liveness = upstream;
    int64_t until_us = 0;
    ck_assert_int_eq(h2_liveness_next(&liveness, 0, &until_us), H2_WAIT);
    ck_assert_int_eq(h2_liveness_next(&liveness, until_us, &until_us), H2_PING);
    ck_assert(!h2_liveness_is_suspect(&liveness, 5 * SECOND_US));
    ck_assert(h2_liveness_is_suspect(&liveness, 6 * SECOND_US));
    ck_assert_int_eq(until_us, 20 * SECOND_US);
    ck_assert_int_eq(h2_liveness_next(&liveness, until_us, &until_us), H2_GIVE_UP);
}
END_TEST

START_TEST(only_a_long_and_wholly_silent_wait_casts_doubt)
{
    struct h2_liveness liveness = upstream;
    int64_t until_us = 0;
    h2_liveness_on_abandoned(&liveness, 1, MILLISECOND_US);
    h2_liveness_on_heard(&liveness, 2);
    h2_liveness_on_abandoned(&liveness, 1, SECOND_US);
    ck_assert(!h2_liveness_is_suspect(&liveness, SECOND_US));
    h2_liveness_on_abandoned(&liveness, 3, SECOND_US);
    ck_assert(h2_liveness_is_suspect(&liveness, SECOND_US));
    ck_assert_int_eq(h2_liveness_next(&liveness, SECOND_US, &until_us), H2_PING);
    h2_liveness_on_heard(&liveness, SECOND_US);
    ck_assert(!h2_liveness_is_suspect(&liveness, 9 * SECOND_US));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_window_soon_stops_holding_back_a_long_path);
    tcase_add_test(tests, a_window_stays_small_on_a_short_path_or_for_a_slow_reader);
    tcase_add_test(tests, all_windows_together_have_a_limit_and_give_their_share_back);
    tcase_add_test(tests, a_quiet_day_earns_no_second_strike_from_a_grpc_server);
    tcase_add_test(tests, a_silent_peer_is_avoided_and_then_given_up);
    tcase_add_test(tests, only_a_long_and_wholly_silent_wait_casts_doubt);
}
