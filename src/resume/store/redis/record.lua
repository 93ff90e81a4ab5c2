-- What the operations on a run share. ARGV is the operation, the run's handle, the calling process,
-- and then the operation's own arguments. Each is safe to repeat. Times are milliseconds on Redis's
-- clock. docs/resumable-runs.md lists the keys.

local operation, handle, process = ARGV[1], ARGV[2], ARGV[3]
local record_key = prefix .. 'run:' .. handle
local events_key = record_key .. ':events'
local waiting_key = record_key .. ':waiting'
local input_key = record_key .. ':input'
local runs_key, sizes_key = prefix .. 'runs', prefix .. 'sizes'

local function wrong_version(record)
  if record and record.version ~= VERSION then
    return redis.error_reply('AGUIVERSION ' .. (record.version or 'none'))
  end
end

-- The run's record, or as much of it as the operation needs.
local run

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

local function uncount(other)
  local size = redis.call('HGET', sizes_key, other)
  if size then
    redis.call('HINCRBY', sizes_key, 'total', '-' .. size)
    redis.call('HDEL', sizes_key, other)
  end
  redis.call('ZREM', runs_key, other)
end

-- Redis has dropped the keys of expired runs. This takes some of them out of the totals.
local function sweep()
  local expired = redis.call('ZRANGEBYSCORE', runs_key, '-inf', whole(now), 'LIMIT', 0, 200)
  for _, other in ipairs(expired) do
    uncount(other)
  end
  return #expired > 0
end

local function count_bytes(bytes)
  redis.call('HINCRBY', sizes_key, handle, bytes)
  redis.call('HINCRBY', sizes_key, 'total', bytes)
end

local function has_room(bytes, limit)
  while total_bytes() + bytes > tonumber(limit) do
    if not sweep() then
      return false
    end
  end
  return true
end

-- An entry's id is the number of events up to its end.
local function add(first, last, lines)
  redis.call('XADD', events_key, last .. '-0', 'first', first, 'lines', lines)
  -- Each time, since after an eviction this has made the key anew.
  redis.call('PEXPIREAT', events_key, run.expiry)
  redis.call('HSET', record_key, 'count', last)
  count_bytes(#lines)
end
