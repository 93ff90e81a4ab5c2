-- What the operations on a run share. ARGV is the operation, the run's handle, the calling process,
-- and then the operation's own arguments. Each is safe to repeat. Times are milliseconds on Redis's
-- clock. docs/formats.md lists the keys.

local operation, handle, process = ARGV[1], ARGV[2], ARGV[3]
local record_key = prefix .. 'run:' .. handle
local events_key = record_key .. ':events'
local waiting_key = record_key .. ':waiting'
local input_key = record_key .. ':input'
local runs_key, sizes_key = prefix .. 'runs', prefix .. 'sizes'
local callers_key = prefix .. 'callers'
local held_runs_key, held_bytes_key = prefix .. 'held:runs', prefix .. 'held:bytes'

local function wrong_version(record)
  if record and record.version ~= VERSION then
    return redis.error_reply('AGUIVERSION ' .. (record.version or 'none'))
  end
end

-- The run's record, or as much of it as the operation needs.
local run

-- When Redis drops the run. It has a grace only while it waits to be delivered to a webhook.
local function end_of_grace(expiry)
  return run.grace and string.format('%.0f', expiry + run.grace) or expiry
end

local function is_live()
  return run.stage == 'starting' or run.stage == 'running'
end

-- A refusal must not fail what has been written already. The heartbeat brings the news then.
local function tell(listener, verb)
  redis.pcall('PUBLISH', 'agui-wire:process:' .. listener, verb .. ' ' .. handle)
end

-- A process asks again each time that it catches up, so a slow one gets few messages.
local function wake()
  local waiting = redis.call('SMEMBERS', waiting_key)
  for _, listener in ipairs(waiting) do
    tell(listener, 'wake')
  end
  if #waiting > 0 then
    redis.call('DEL', waiting_key)
  end
end

local function total_bytes()
  return tonumber(redis.call('HGET', sizes_key, 'total') or 0)
end

-- The caller is false for a run that counts against nobody's share, such as one of an earlier release.
local function count_bytes(caller, bytes)
  redis.call('HINCRBY', sizes_key, handle, bytes)
  redis.call('HINCRBY', sizes_key, 'total', bytes)
  if caller then
    redis.call('ZINCRBY', held_bytes_key, bytes, caller)
  end
end

-- Why the caller may not add this much, or nil. It is `Bound::check` of quota.rs, which explains the
-- rule. On a Cluster, the last two arguments are what all users and this one hold in other partitions.
local function lack_of_room(held_key, caller, added, max, ceiling, factor, total_outside, held_outside)
  local is_runs = held_key == held_runs_key
  local total = (is_runs and redis.call('ZCARD', runs_key) or total_bytes()) + added + total_outside
  if total >= tonumber(ceiling) then
    return is_runs and 'runs' or 'bytes'
  end
  local share = factor * max * (1 - total / max) ^ 3
  -- Nobody holds more than the total, which mostly saves looking the caller up.
  if caller and factor ~= '0' and total >= share
    and (redis.call('ZSCORE', held_key, caller) or 0) + added + held_outside >= share then
    return 'share'
  end
end

-- An entry's id is the number of events up to its end.
local function add(caller, first, last, lines)
  redis.call('XADD', events_key, last .. '-0', 'first', first, 'lines', lines)
  -- Each time, since after an eviction this has made the key anew.
  redis.call('PEXPIREAT', events_key, end_of_grace(run.expiry))
  redis.call('HSET', record_key, 'count', last)
  count_bytes(caller, #lines)
end
