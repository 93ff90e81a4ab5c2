-- The deliveries of runs to a webhook. ARGV is the operation, and then its own arguments. Each is
-- safe to repeat. A run's record says who delivers it and how far, and so that expires with it.
-- A member of `deliveries` is a run's handle and its name.

local FINISHED = 'finished'

-- The list outlives its runs by a day, so that a process which starts late can log what was lost.
local LIST_OUTLIVES = 86400000

local operation, deliveries_key, record_key = ARGV[1], KEYS[2], KEYS[3]

if operation == 'lapsed' then
  local members = redis.call('ZRANGEBYSCORE', deliveries_key, '-inf', whole(now), 'LIMIT', 0, 1000)
  for _, member in ipairs(members) do
    redis.call('ZADD', deliveries_key, whole(now + ARGV[2]), member)
  end
  return members
end

local member, holder = ARGV[2], ARGV[3]
local version, expiry, current = unpack(redis.call('HMGET', record_key, 'version', 'expiry', 'deliverer'))
if version and version ~= VERSION then
  return redis.error_reply('AGUIVERSION ' .. version)
end

if operation == 'finish' then
  redis.call('ZREM', deliveries_key, member)
  if version then
    redis.call('HSET', record_key, 'deliverer', FINISHED)
  end
elseif operation == 'take_over' then
  if version and current ~= FINISHED then
    redis.call('HSET', record_key, 'deliverer', holder)
  end
  return redis.call('HMGET', record_key, 'span', 'user', 'left_out')
elseif not version then
  return 'gone'
elseif current and current ~= holder then
  return 'elsewhere'
else
  -- A run that is being delivered is attended, also when its owner is another process.
  redis.call('HSET', record_key, 'deliverer', holder, 'read', whole(now), unpack(ARGV, 5))
  redis.call('ZADD', deliveries_key, whole(now + ARGV[4]), member)
  keep_until(deliveries_key, expiry + LIST_OUTLIVES)
  return 'held'
end
