"""Fills a store faster than requests could."""

import contextlib
import sqlite3
from pathlib import Path


def multiply_backlog(store: Path, total: int) -> None:
    """Copies the deliveries of a stopped daemon, in turn, until there are that many.

    All must be pending, and none may have a key or an order.
    """
    with contextlib.closing(sqlite3.connect(store)) as db, db:
        db.execute("PRAGMA cache_size = -200000")
        (count,) = db.execute("SELECT max(seq) FROM deliveries").fetchone()
        while count < total:
            for table in ("deliveries", "requests"):
                columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                copied = ", ".join("seq + :count" if name == "seq" else name for name in columns)
                db.execute(
                    f"INSERT INTO {table} SELECT {copied} FROM {table} WHERE seq <= :left",
                    {"count": count, "left": total - count},
                )
            count *= 2
        db.execute(
            "UPDATE endpoints SET pending ="
            " (SELECT count(*) FROM deliveries WHERE endpoint = endpoints.id)"
        )
        db.execute("UPDATE totals SET pending = ?", [total])
