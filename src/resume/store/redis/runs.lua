-- Every operation on a run but `append`. It follows record.lua.

local PAGE_BYTES = 65536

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
  redis.call('PEXPIREAT', record_key, time)
  redis.call('PEXPIREAT', events_key, time)
  if run.has_input then
    redis.call('PEXPIREAT', input_key, time)
  end
  if run.request ~= '' then
    redis.call('PEXPIREAT', request_key(), time)
  end
  if run.caller ~= '' then
    redis.call('ZADD', caller_key(), time, handle)
    keep_until(caller_key(), expiry)
  end
  redis.call('ZADD', runs_key, time, handle)
  keep_until(runs_key, expiry)
  redis.call('HINCRBY', sizes_key, 'total', 0)
  keep_until(sizes_key, expiry)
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

-- Only a live run expires later than a whole retention from now.
local function live_runs_of(caller, retention)
  return redis.call('ZCOUNT', prefix .. 'caller:' .. caller, '(' .. whole(now + retention), '+inf')
end

local function usage(caller, retention)
  while not write_error and sweep() do end
  return { redis.call('ZCARD', runs_key), total_bytes(), caller ~= '' and live_runs_of(caller, retention) or 0 }
end

local anyone, owner = {}, {}

local function claim(caller, request, body, lease, retention, per_caller, max_runs, max_bytes, name, cors, ...)
  if run then
    return { 'granted', '' }
  end
  run = { caller = caller, request = request }
  local other
  for _, preferred in ipairs({ ... }) do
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
  sweep()
  if caller ~= '' then
    redis.call('ZREMRANGEBYSCORE', caller_key(), '-inf', whole(now))
    if live_runs_of(caller, retention) >= tonumber(per_caller) then
      return { 'caller', '' }
    end
  end
  if redis.call('ZCOUNT', runs_key, '(' .. whole(now), '+inf') >= tonumber(max_runs) then
    return { 'runs', '' }
  end
  if not has_room(1, max_bytes) then
    return { 'bytes', '' }
  end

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
  redis.call('DEL', record_key, input_key)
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

-- The input is a key of its own, since every operation reads the whole record.
function owner.attach(bytes, max_bytes, ...)
  if run.has_input then
    return 1
  elseif is_full or not has_room(tonumber(bytes), max_bytes) then
    return 0
  end
  redis.call('HSET', input_key, ...)
  redis.call('PEXPIREAT', input_key, run.expiry)
  redis.call('HSET', record_key, 'has_input', 1)
  count_bytes(bytes)
  return 1
end

function owner.open(cors)
  redis.call('HSET', record_key, 'stage', 'running', 'cors', cors)
  wake()
end

function owner.close(first, last, lines, retention)
  if run.count ~= first then
    return redis.error_reply('AGUILAPSED events are missing')
  elseif first ~= last then
    add(first, last, lines)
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
  return usage(ARGV[4], ARGV[5])
elseif operation == 'claim' then
  return claim(unpack(ARGV, 4))
elseif anyone[operation] then
  return run and anyone[operation](unpack(ARGV, 4))
elseif run and is_live() then
  return owner[operation](unpack(ARGV, 4))
elseif not (run and run.stage == 'ended' and operation == 'close') then
  return redis.error_reply('AGUILAPSED the run is not live')
end
