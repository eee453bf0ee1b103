/* The fleet's keys and script. A change to what either means needs a new version in KEY_PREFIX. */
#include "fleet/script.h"

#include <stdio.h>
#include <string.h>

/* The name's length comes first, so that no two pairs of names can spell the same key. */
#define KEY_PREFIX "retryd:v1:%zu:%s:"

const char fleet_script[] =
    "local key, id = KEYS[1], ARGV[1]\n"
    "local time = redis.call('TIME')\n"
    "local now = time[1] + time[2] / 1e6\n"
    "if #ARGV == 1 then\n"
    /* ZADD is the first write, because only that one is refused by a server that is full. */
    "  redis.call('ZADD', key, time[1], id)\n"
    "  redis.call('ZREMRANGEBYSCORE', key, '-inf', time[1] - 10)\n"
    "  redis.call('EXPIRE', key, 60)\n"
    "  return redis.call('ZCARD', key)\n"
    "end\n"
    "local burst, rate = tonumber(ARGV[2]), tonumber(ARGV[3])\n"
    "local earned, wanted = tonumber(ARGV[6]), tonumber(ARGV[7])\n"
    "local first, last = now - ARGV[8], now - ARGV[9]\n"
    "local settings = table.concat(ARGV, ',', 2, 5)\n"
    /* A key that is missing, or holds anything else, is a full bucket. */
    "local kept, since, full, writer, theirs =\n"
    "  string.match(tostring(redis.pcall('GET', key)), '^(%S+) (%S+) (%S+) (%S+) (%S+)$')\n"
    "local elapsed = math.max(0, now - (tonumber(since) or now))\n"
    /* Reports come late. What was earned before the bucket was last full has overflowed. */
    "full = math.min(now, tonumber(full) or now)\n"
    "if first < full then\n"
    "  earned = last > full and earned * (last - full) / (last - first) or 0\n"
    "end\n"
    "local tokens = math.min(burst, (tonumber(kept) or burst) + elapsed * rate + earned)\n"
    "if tokens == burst then full = now end\n"
    "local granted = math.max(0, math.min(wanted, math.floor(tokens + 1e-6)))\n"
    "tokens = math.max(0, tokens - granted)\n"
    /* It expires no sooner than time alone would have filled it, up to a day. */
    "local life = math.min(86400, 600 + math.ceil((burst - tokens) / math.max(rate, 1e-9)))\n"
    "redis.call('SET', key,\n"
    "  string.format('%.9f %.6f %.6f %s %s', tokens, now, full, id, settings), 'EX', life)\n"
    "local function less_ratio(text) return (string.gsub(text, ',[^,]*(,[^,]*)$', '%1')) end\n"
    "local difference = 0\n"
    "if writer and writer ~= id and theirs ~= settings then\n"
    "  difference = less_ratio(theirs) == less_ratio(settings) and 2 or 1\n"
    "end\n"
    "return {granted, math.floor(tokens * 1000 + 0.5), difference}\n";

char *script_sidecars_key(const char *fleet)
{
    char *key = NULL;
    return asprintf(&key, KEY_PREFIX "sidecars", strlen(fleet), fleet) < 0 ? NULL : key;
}

char *script_budget_key(const char *fleet, const char *upstream)
{
    char *key = NULL;
    return asprintf(&key, KEY_PREFIX "budget:%s", strlen(fleet), fleet, upstream) < 0 ? NULL : key;
}
