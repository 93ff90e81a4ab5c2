-- Every operation on a run but `append`. It follows record.lua.

local PAGE_BYTES = 65536

-- So many of a partition's heaviest users are told to the processes of a Cluster.
local HEAVIEST = 16

local function load(key)
  local fields, record = redis.call('HGETALL', key), {}
  for index = 1, #fields, 2 do
    record[fields[index]] = fields[index + 1]
  end
  return #fields > 0 and record or nil
end

run = load(record_key)

local function caller_key()
  return prefix .. 'caller:' .. run.caller
end

local function request_key()
  return prefix .. 'request:' .. run.request
end

local function expire_at(expiry)
  local time = whole(expiry)
  redis.call('HSET', record_key, 'expiry', time)
  redis.call('PEXPIREAT', record_key, end_of_grace(time))
  redis.call('PEXPIREAT', events_key, end_of_grace(time))
  if run.has_input then
    redis.call('PEXPIREAT', input_key, end_of_grace(time))
  end
  if run.request ~= '' then
    redis.call('PEXPIREAT', request_key(), time)
  end
  if run.caller ~= '' then
    redis.call('ZADD', caller_key(), time, handle)
    keep_until(caller_key(), expiry)
  end
  redis.call('ZADD', runs_key, time, handle)
  redis.call('HINCRBY', sizes_key, 'total', 0)
  for _, key in ipairs({ runs_key, sizes_key, callers_key, held_runs_key, held_bytes_key }) do
    keep_until(key, expiry)
  end
end

-- Once a reader has been told that the run is lost, the owner can write no more. A lease also lapses
-- while Redis stands still, which only the caller can know. So that is asked first, by `overdue`.
-- While Redis takes no writes, no owner can renew its lease.
local function notice_lapse(is_lost)
  if is_live() and tonumber(run.lease) < now and not write_error then
    if is_lost ~= '1' then
      return 'overdue '
    end
    run.stage = 'lost'
    redis.call('HSET', record_key, 'stage', 'lost')
    wake()
  end
  return ''
end

local function uncount(other)
  local size, caller = redis.call('HGET', sizes_key, other), redis.call('HGET', callers_key, other)
  if size then
    redis.call('HINCRBY', sizes_key, 'total', '-' .. size)
    redis.call('HDEL', sizes_key, other)
  end
  redis.call('ZREM', runs_key, other)
  if caller then
    redis.call('HDEL', callers_key, other)
    redis.call('ZINCRBY', held_bytes_key, '-' .. (size or 0), caller)
    if tonumber(redis.call('ZINCRBY', held_runs_key, -1, caller)) <= 0 then
      redis.call('ZREM', held_runs_key, caller)
      redis.call('ZREM', held_bytes_key, caller)
    end
  end
end

-- Redis has dropped the keys of expired runs. This takes them out of the totals. Each claim does it,
-- and so does `usage`, which a process with live runs asks for at their heartbeats.
local function sweep()
  for _, other in ipairs(redis.call('ZRANGEBYSCORE', runs_key, '-inf', whole(now))) do
    uncount(other)
  end
end

-- Only a live run expires later than a whole retention from now.
local function live_runs_of(caller, retention)
  return redis.call('ZCOUNT', prefix .. 'caller:' .. caller, '(' .. whole(now + retention), '+inf')
end

-- The bytes that this server may still take, and its id. There are none if it has no `maxmemory`, or
-- if the ACL denies INFO.
local function free_memory()
  local info = redis.pcall('INFO', 'memory')
  local max = type(info) == 'string' and tonumber(info:match('\nmaxmemory:(%d+)'))
  if not max or max == 0 then
    return false
  end
  local free = math.max(0, max - info:match('\nused_memory:(%d+)'))
  return { free, redis.call('INFO', 'server'):match('\nrun_id:(%x+)') or '' }
end

local function usage()
  if not write_error then
    sweep()
  end
  local function heaviest(key)
    return redis.call('ZREVRANGE', key, 0, HEAVIEST - 1, 'WITHSCORES')
  end
  return { redis.call('ZCARD', runs_key), total_bytes(), heaviest(held_runs_key), heaviest(held_bytes_key), free_memory() }
end

local anyone, owner = {}, {}

-- The last arguments are five for `lack_of_room` on runs, five on bytes, and any requests whose runs
-- are looked for first.
local function claim(caller, request, body, lease, retention, per_caller, name, cors, ...)
  if run then
    return { 'granted', '' }
  end
  run = { caller = caller, request = request }
  local other
  for _, preferred in ipairs({ select(11, ...) }) do
    other = other or redis.call('GET', prefix .. 'request:' .. preferred)
  end
  other = other or redis.call('GET', request_key())
  if other and not may_use(prefix .. 'run:' .. other) then
    return ask_for_keys()
  end
  local first = other and load(prefix .. 'run:' .. other)
  if first then
    return wrong_version(first) or { first.body == body and 'same' or 'different', other }
  elseif is_full then
    return { 'memory', '' }
  end

  if redis.call('EXISTS', runs_key) == 0 then
    -- Nothing else would sweep sizes that have outlived the list of runs.
    redis.call('DEL', sizes_key)
  end
  if redis.call('HLEN', callers_key) > redis.call('ZCARD', runs_key) then
    -- An earlier release has swept runs and left them in their users' shares, so those start anew.
    redis.call('DEL', callers_key, held_runs_key, held_bytes_key)
  end
  sweep()
  if caller ~= '' then
    redis.call('ZREMRANGEBYSCORE', caller_key(), '-inf', whole(now))
    if live_runs_of(caller, retention) >= tonumber(per_caller) then
      return { 'caller', '' }
    end
  end
  local lack = lack_of_room(held_runs_key, caller, 0, ...) or lack_of_room(held_bytes_key, caller, 0, select(6, ...))
  if lack then
    return { lack, '' }
  end

  redis.call('HSET', callers_key, handle, caller)
  redis.call('ZINCRBY', held_runs_key, 1, caller)
  -- The key must be there before `expire_at`, or it would be made later with no expiry.
  redis.call('ZINCRBY', held_bytes_key, 0, caller)
  redis.call('HSET', record_key, 'version', VERSION, 'stage', 'starting', 'owner', process,
    'caller', caller, 'request', request, 'body', body, 'name', name, 'cors', cors, 'count', 0,
    'lease', whole(now + lease), 'read', whole(now))
  if request ~= '' then
    redis.call('SET', request_key(), handle)
  end
  expire_at(now + lease + retention)
  return { 'granted', '' }
end

function anyone.abandon()
  wake()
  redis.call('DEL', record_key, events_key, input_key)
  uncount(handle)
  if run.request ~= '' then
    redis.call('DEL', request_key())
  end
  if run.caller ~= '' then
    redis.call('ZREM', caller_key(), handle)
  end
end

function anyone.describe(is_lost)
  local overdue = notice_lapse(is_lost)
  return { overdue .. run.stage, run.caller, run.name or '', run.cors, run.successor or '' }
end

function anyone.read(after, is_lost)
  local overdue = notice_lapse(is_lost)
  local count, reached = tonumber(run.count), tonumber(after)
  if write_error and is_live() and reached == count then
    -- This reader has every event and cannot ask to be woken, so it waits as the run's owner does.
    return write_error
  end
  local first, parts, bytes = 0, {}, 0
  while reached < count and bytes < PAGE_BYTES do
    -- Entries are tokens or megabytes, so ask for many only after a small one.
    local wanted = #parts > 0 and #parts[#parts] < 1024 and 32 or 1
    local entries = redis.call('XRANGE', events_key, whole(reached + 1), '+', 'COUNT', wanted)
    if #entries == 0 then
      return redis.error_reply('AGUIDAMAGED events are missing')
    end
    for _, entry in ipairs(entries) do
      if bytes < PAGE_BYTES then
        first = #parts == 0 and tonumber(entry[2][2]) or first
        parts[#parts + 1] = entry[2][4]
        bytes = bytes + #entry[2][4]
        reached = tonumber(string.match(entry[1], '%d+'))
      end
    end
  end
  if is_live() and not write_error then
    redis.call('HSET', record_key, 'read', whole(now))
    if reached >= count and run.owner ~= process then
      redis.call('SADD', waiting_key, process)
      redis.call('PEXPIREAT', waiting_key, run.expiry)
    end
  end
  return { overdue .. run.stage, count, first, #parts > 0 and reached or 0, table.concat(parts) }
end

function anyone.attachment(field)
  return redis.call('HGET', input_key, field)
end

function anyone.cancel()
  if is_live() then
    redis.call('HSET', record_key, 'cancelled', 1)
    tell(run.owner, 'cancel')
  end
end

-- The input is a key of its own, since every operation reads the whole record. It gives the limit
-- that refuses the input, if one does.
function owner.attach(bytes, max, ceiling, factor, total_outside, held_outside, ...)
  if run.has_input then
    return
  end
  local caller = redis.call('HGET', callers_key, handle)
  local lack = is_full and 'memory'
    or lack_of_room(held_bytes_key, caller, bytes, max, ceiling, factor, total_outside, held_outside)
  if lack then
    return lack
  end
  redis.call('HSET', input_key, ...)
  redis.call('PEXPIREAT', input_key, run.expiry)
  redis.call('HSET', record_key, 'has_input', 1)
  count_bytes(caller, bytes)
end

function owner.open(cors)
  redis.call('HSET', record_key, 'stage', 'running', 'cors', cors)
  wake()
end

function owner.close(first, last, lines, retention)
  if run.count ~= first then
    return redis.error_reply('AGUILAPSED events are missing')
  elseif first ~= last then
    add(redis.call('HGET', callers_key, handle), first, last, lines)
  end
  redis.call('HSET', record_key, 'stage', 'ended')
  expire_at(now + retention)
  wake()
end

function owner.renew(lease, retention)
  redis.call('HSET', record_key, 'lease', whole(now + lease))
  expire_at(now + lease + retention)
  return { math.max(0, now - run.read), run.cancelled and 1 or 0 }
end

local refusal = wrong_version(run)
if run and not refusal and (operation == 'renew' or operation == 'close' or operation == 'abandon') then
  may_use(request_key())
  may_use(caller_key())
  refusal = ask_for_keys()
end
if refusal then
  return refusal
elseif operation == 'usage' then
  return usage()
elseif operation == 'live_runs' then
  return live_runs_of(ARGV[4], ARGV[5])
elseif operation == 'claim' then
  return claim(unpack(ARGV, 4))
elseif anyone[operation] then
  return run and anyone[operation](unpack(ARGV, 4))
elseif run and is_live() then
  return owner[operation](unpack(ARGV, 4))
elseif not (run and run.stage == 'ended' and operation == 'close') then
  return redis.error_reply('AGUILAPSED the run is not live')
end
