/* The moves into RETRY_STATE_ENDING. */
#include "policy/ending.h"

#include "policy/admission.h"
#include "policy/slot.h"
#include "policy/token.h"

static enum step end(struct retry *retry, enum stop stop)
{
    admission_leave(retry);
    token_withdraw(retry);
    retry->stop = stop;
    retry->state = RETRY_STATE_ENDING;
    return STEP_AGAIN;
}

enum step ending_fail(struct retry *retry, enum stop stop, struct turn *turn)
{
    enum step step = end(retry, stop);
    EACH_SLOT (slot, retry) {
        slot_drop(retry, slot, turn);
    }
    return step;
}

enum step ending_settle(struct retry *retry, enum stop stop, struct turn *turn)
{
    return retry->last.failure == FAILURE_NONE ? end(retry, stop) : ending_fail(retry, stop, turn);
}

enum step ending_expire(struct retry *retry, enum stop stop, struct turn *turn)
{
    retry->last = (struct result){.failure = FAILURE_TIMEOUT};
    EACH_SLOT (slot, retry) {
        retry->last.sent |= slot->state == SLOT_LIVE && slot->result.sent;
        retry->last.fault |= slot->state == SLOT_LIVE && slot->result.fault;
    }
    slot_note_doubt(retry, &retry->last);
    slot_give_up(retry, turn->now_us);
    return ending_fail(retry, stop, turn);
}
