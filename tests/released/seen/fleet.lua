local key, id = KEYS[1], ARGV[1]
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
if #ARGV == 1 then
  redis.call('ZADD', key, time[1], id)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', time[1] - 10)
  redis.call('EXPIRE', key, 60)
  return redis.call('ZCARD', key)
end
local burst, rate = tonumber(ARGV[2]), tonumber(ARGV[3])
local earned, wanted = tonumber(ARGV[6]), tonumber(ARGV[7])
local first, last = now - ARGV[8], now - ARGV[9]
local settings = table.concat(ARGV, ',', 2, 5)
local kept, since, full, writer, theirs =
  string.match(tostring(redis.pcall('GET', key)), '^(%S+) (%S+) (%S+) (%S+) (%S+)$')
local elapsed = math.max(0, now - (tonumber(since) or now))
full = math.min(now, tonumber(full) or now)
if first < full then
  earned = last > full and earned * (last - full) / (last - first) or 0
end
local tokens = math.min(burst, (tonumber(kept) or burst) + elapsed * rate + earned)
if tokens == burst then full = now end
local granted = math.max(0, math.min(wanted, math.floor(tokens + 1e-6)))
tokens = math.max(0, tokens - granted)
local life = math.min(86400, 600 + math.ceil((burst - tokens) / math.max(rate, 1e-9)))
redis.call('SET', key,
  string.format('%.9f %.6f %.6f %s %s', tokens, now, full, id, settings), 'EX', life)
local differs = writer and writer ~= id and theirs ~= settings
return {granted, math.floor(tokens * 1000 + 0.5), differs and 1 or 0}
