"""Bugs to plant in the source, one for each promise that a crash run checks."""

from ..chaos.planted import Bug
from .records import Breach


def _at_start(causes: Breach, summary: str, statement: str) -> Bug:
    """A bug that only a restart shows: the statement runs then, with the time as its parameter."""
    right = "static void resume_cut_tries(struct db *db) {"
    wrong = f'{right} db_run(db, "{statement}", &DB_INT(db_opened_us(db)));'
    return Bug(causes, summary, "src/outbox/round.c", right, wrong)


BUGS = [
    _at_start(
        Breach.LOST,
        "a try that a crash has cut is never made again",
        "UPDATE deliveries SET due_us = NULL WHERE lane IS NULL AND due_us < ?",
    ),
    _at_start(
        Breach.OUT_OF_ORDER,
        "a restart makes a delivery due that was waiting for its turn",
        "UPDATE deliveries SET due_us = ? WHERE state = 0",
    ),
    _at_start(
        Breach.SPLIT,
        "a restart forgets the keys of deliveries",
        "UPDATE deliveries SET key = NULL WHERE accepted_us < ?",
    ),
    Bug(
        Breach.RAN_TWICE,
        "an enforced key is recorded only with its result",
        "src/store/keys.c",
        "write_row(job, db, KEY_IN_DOUBT);",
        "(void)job;",
    ),
    Bug(
        Breach.ALTERED,
        "a stored response is read with a wrong last byte",
        "src/store/keys.c",
        "str_put(job->response, response);",
        "str_put(job->response, response)[-1] ^= 1;",
    ),
    Bug(
        Breach.EARLY_ACCEPT,
        "jobs are reported done just before their commit",
        "src/store/store.c",
        "if (!file_end(db, false))",
        "finish(store, jobs, STORE_DONE); if (!file_end(db, false))",
    ),
    Bug(
        Breach.EARLY_SEND,
        "only checkpoints are synced",
        "src/store/file.c",
        "synchronous = FULL",
        "synchronous = NORMAL",
    ),
]
