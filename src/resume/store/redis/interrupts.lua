-- Every operation on interrupts. ARGV is the operation, its subject (NAMESPACE:THREAD:INTERRUPT or a
-- prefix of that), and then its own arguments. Each is safe to repeat. Times are milliseconds on
-- Redis's clock. docs/formats.md lists the keys.
--
-- A proposal and its claim are one key, so no eviction can take the claim and leave the proposal.

local operation, subject = ARGV[1], ARGV[2]
local record_prefix, all_key = prefix .. 'interrupt:', prefix .. 'interrupts'
local thread = subject:match('^%x+:%x+') or ''
local open_key, claimed_key = all_key .. ':open:' .. thread, all_key .. ':claimed:' .. thread
local unsettled_key = all_key .. ':unsettled:' .. subject:match('^%x+')

local now = seconds * 1000 + microseconds / 1000

-- The first record in another format, which fails the operation.
local foreign

local function load(name)
  if not may_use(record_prefix .. name) then
    return nil
  end
  local version, proposal, token, audit, awaits, result = unpack(
    redis.call('HMGET', record_prefix .. name, 'version', 'proposal', 'token', 'audit', 'awaits', 'result'))
  if version == VERSION then
    return { proposal = proposal, token = token, audit = audit, awaits = awaits == '1', result = result }
  end
  foreign = foreign or version
end

local function fields(record)
  return { record.proposal, record.audit, record.awaits and 1 or 0, record.result }
end

local function prune(index)
  redis.call('ZREMRANGEBYSCORE', index, '-inf', string.format('%.3f', now))
end

-- Keeps the subject for the retention, and lists it in `indexes` for as long.
local function keep(indexes)
  local retention = ARGV[3]
  redis.call('PEXPIRE', record_prefix .. subject, retention)
  for _, index in ipairs(indexes) do
    prune(index)
    redis.call('ZADD', index, string.format('%.3f', now + retention), subject)
    if redis.call('PTTL', index) < tonumber(retention) then
      redis.call('PEXPIRE', index, retention)
    end
  end
end

local operations = {}

function operations.put()
  local record, proposal = load(subject), ARGV[4]
  if record or foreign then
    return record and record.proposal == proposal and 'kept' or 'taken'
  end
  prune(all_key)
  if is_full or redis.call('ZCARD', all_key) >= tonumber(ARGV[5]) then
    return 'full'
  end
  redis.call('HSET', record_prefix .. subject, 'version', VERSION, 'proposal', proposal)
  keep({ all_key, open_key })
  return 'kept'
end

function operations.list()
  local proposals = {}
  for _, name in ipairs(redis.call('ZRANGE', open_key, 0, -1)) do
    local record = load(name)
    proposals[#proposals + 1] = record and record.proposal
  end
  for index = 3, #ARGV do
    local record = load(ARGV[index])
    if record and record.audit then
      proposals[#proposals + 1] = record.proposal
    end
  end
  return proposals
end

-- Gives whether the claim is this caller's, and any earlier claim.
function operations.claim()
  local record = load(subject)
  local proposal, token, audit, may_consume, awaits, is_listed = unpack(ARGV, 4)
  if not record or record.proposal ~= proposal then
    return { 0, false }
  elseif record.token == token then
    return { 1, false }
  elseif record.audit then
    return { 0, fields(record) }
  elseif may_consume ~= '1' then
    return { 0, false }
  end
  redis.call('HSET', record_prefix .. subject, 'token', token, 'audit', audit, 'awaits', awaits)
  redis.call('ZREM', open_key, subject)
  local indexes = { all_key, awaits == '1' and unsettled_key or nil }
  if is_listed == '1' then
    table.insert(indexes, claimed_key)
  end
  keep(indexes)
  return { 1, false }
end

function operations.settle()
  local record, result = load(subject), ARGV[4]
  if not (record and record.awaits) then
    return record and record.result == result and 1 or 0
  end
  redis.call('HSET', record_prefix .. subject, 'awaits', '0', 'result', result)
  redis.call('ZREM', unsettled_key, subject)
  keep({ all_key, redis.call('ZSCORE', claimed_key, subject) and claimed_key or nil })
  return 1
end

local function entries_of(index, last)
  if not write_error then
    prune(index)
  end
  local entries = {}
  for _, name in ipairs(redis.call('ZRANGE', index, 0, last)) do
    local record = load(name)
    entries[#entries + 1] = record and fields(record)
  end
  return entries
end

function operations.claims()
  return entries_of(claimed_key, -1)
end

function operations.unsettled()
  return entries_of(unsettled_key, ARGV[3] - 1)
end

function operations.count()
  return redis.call('ZCOUNT', all_key, string.format('(%.3f', now), '+inf')
end

local reply = operations[operation]()
return ask_for_keys() or foreign and redis.error_reply('AGUIVERSION ' .. foreign) or reply
