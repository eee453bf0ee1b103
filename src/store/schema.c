/*
 * The tables. Times are microseconds on the store's clock. Whatever the daemon asks often is one
 * step in an index, so neither its memory nor its start grows with what is stored.
 */
#include "store/schema.h"

const char schema_sql[] =
    /* One row: both clocks at the last write, and the counts that would otherwise take a scan. */
    "CREATE TABLE totals (\n"
    "  clock_us INTEGER NOT NULL,\n"
    "  wall_us INTEGER NOT NULL,\n"
    "  pending INTEGER NOT NULL,\n"
    "  disabled INTEGER NOT NULL);\n"
    "INSERT INTO totals VALUES (0, 0, 0, 0);\n"

    /* A row lasts while it has pending deliveries, is disabled, or has lately been in use. */
    "CREATE TABLE endpoints (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  url TEXT NOT NULL,\n"
    "  upstream TEXT NOT NULL,\n" /* empty for an unlisted host */
    "  state INTEGER NOT NULL DEFAULT 0,\n"
    "  pending INTEGER NOT NULL DEFAULT 0,\n"
    "  due_us INTEGER NOT NULL,\n"         /* when the scheduler must next look at it */
    "  busy INTEGER NOT NULL DEFAULT 0,\n" /* it has tries under way, which a crash would cut */
    /* The rest is struct pace, of outbox/schedule.h. */
    "  width INTEGER NOT NULL,\n"
    "  probes INTEGER NOT NULL DEFAULT 0,\n"
    "  not_before_us INTEGER NOT NULL DEFAULT 0,\n"
    "  failing_since_us INTEGER NOT NULL DEFAULT 0,\n"
    "  failed_us INTEGER NOT NULL DEFAULT 0,\n"
    "  failing_for_us INTEGER NOT NULL DEFAULT 0,\n"
    "  enabled_us INTEGER NOT NULL DEFAULT 0,\n"
    "  UNIQUE (url, upstream));\n"
    "CREATE INDEX endpoints_by_due ON endpoints (state, due_us);\n"
    "CREATE INDEX endpoints_busy ON endpoints (busy) WHERE busy;\n"

    /* An id holds its row's number, so it needs no index, and a random part, so it is unique. */
    "CREATE TABLE deliveries (\n"
    "  seq INTEGER PRIMARY KEY,\n"
    "  nonce INTEGER NOT NULL,\n"
    "  state INTEGER NOT NULL DEFAULT 0,\n"
    "  endpoint INTEGER,\n" /* NULL once it has finished */
    "  upstream TEXT NOT NULL,\n"
    "  method TEXT NOT NULL,\n"
    "  url TEXT NOT NULL,\n"
    "  accepted_us INTEGER NOT NULL,\n"
    "  queued_us INTEGER NOT NULL,\n" /* when it was accepted, or last retried by hand */
    "  due_us INTEGER,\n" /* NULL once it has finished, and while it waits for its turn in a lane */
    "  not_before_us INTEGER NOT NULL DEFAULT 0,\n" /* the end of a named wait */
    "  forget_us INTEGER,\n"                        /* NULL while it is pending */
    "  tries INTEGER NOT NULL DEFAULT 0,\n"
    "  failures INTEGER NOT NULL DEFAULT 0,\n" /* since queued_us */
    "  tried_us INTEGER,\n"
    "  last_status INTEGER,\n"
    "  last_error TEXT,\n"
    "  lane BLOB,\n" /* a hash of its endpoint and Retryd-Order */
    "  key BLOB,\n"  /* a hash of its caller, URL and Idempotency-Key */
    "  fingerprint BLOB);\n"
    "CREATE INDEX deliveries_by_state ON deliveries (state, forget_us);\n"
    "CREATE INDEX deliveries_by_due ON deliveries (endpoint, due_us) WHERE due_us IS NOT NULL;\n"
    /* Those that can expire. One in a lane cannot until it has had its turn. */
    "CREATE INDEX deliveries_by_age ON deliveries (endpoint, queued_us)\n"
    "  WHERE endpoint IS NOT NULL AND (lane IS NULL OR failures > 0);\n"
    "CREATE INDEX deliveries_by_lane ON deliveries (lane) WHERE lane IS NOT NULL AND state = 0;\n"
    "CREATE UNIQUE INDEX deliveries_by_key ON deliveries (key) WHERE key IS NOT NULL;\n"

    /* What never changes stands apart, so that a try does not write the body again. */
    "CREATE TABLE requests (\n"
    "  seq INTEGER PRIMARY KEY,\n"
    "  origin TEXT NOT NULL,\n"
    "  authority TEXT NOT NULL,\n"
    "  path TEXT NOT NULL,\n"
    "  flags INTEGER NOT NULL,\n"
    "  fields BLOB NOT NULL,\n" /* as in HTTP/1: a line of "name: value" for each */
    "  size INTEGER NOT NULL,\n"
    "  body BLOB NOT NULL);\n" /* its first piece */

    /* The rest of a long body, which a try reads one piece at a time. */
    "CREATE TABLE pieces (\n"
    "  seq INTEGER NOT NULL,\n"
    "  start INTEGER NOT NULL,\n"
    "  bytes BLOB NOT NULL,\n"
    "  PRIMARY KEY (seq, start));\n"

    /* For idempotency_key: enforce. */
    "CREATE TABLE keys (\n"
    "  id BLOB NOT NULL UNIQUE,\n"
    "  fingerprint BLOB NOT NULL,\n"
    "  expires_us INTEGER NOT NULL,\n"
    "  state INTEGER NOT NULL,\n"
    "  response BLOB);\n"
    "CREATE INDEX keys_by_expiry ON keys (expires_us);\n";
