-- The deliveries of runs to a webhook. ARGV is the operation, and then its own arguments. Each is
-- safe to repeat. A run's record says who delivers it and how far, and so that expires with it.
-- A member of `deliveries` is a run's handle and its name.

local FINISHED = 'finished'

-- A run that is yet to be delivered stays this long after its expiry, in case no process is alive to
-- deliver it or give it up. Its record has this as `grace`.
local GRACE = 7 * 86400000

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
local version, expiry, current, grace, deadline =
  unpack(redis.call('HMGET', record_key, 'version', 'expiry', 'deliverer', 'grace', 'deadline'))
if version and version ~= VERSION then
  return redis.error_reply('AGUIVERSION ' .. version)
end

local function set_grace(time)
  redis.call('HSET', record_key, 'grace', time)
  for index = 3, 5 do
    redis.call('PEXPIREAT', KEYS[index], whole(expiry + time))
  end
end

if operation == 'finish' then
  redis.call('ZREM', deliveries_key, member)
  if version then
    redis.call('HSET', record_key, 'deliverer', FINISHED)
    set_grace(0)
  end
elseif operation == 'take_over' then
  if version and current ~= FINISHED then
    redis.call('HSET', record_key, 'deliverer', holder, 'deadline', whole(now + ARGV[4]))
  end
  return redis.call('HMGET', record_key, 'span', 'user', 'left_out')
elseif not version then
  return 'gone'
elseif current and current ~= holder then
  return 'elsewhere'
elseif now > math.max(expiry, deadline or 0) then
  return 'gone'
else
  if not grace then
    set_grace(GRACE)
  end
  -- A run that is being delivered is attended, also when its owner is another process.
  redis.call('HSET', record_key, 'deliverer', holder, 'read', whole(now), unpack(ARGV, 5))
  redis.call('ZADD', deliveries_key, whole(now + ARGV[4]), member)
  keep_until(deliveries_key, expiry + GRACE + LIST_OUTLIVES)
  return 'held'
end
