-- The start of every script.

local VERSION = '1'

-- Redis judges a script by its first write, and then refuses nothing for want of memory or of a
-- primary. So a SET that changes nothing comes first, and its failure says what may follow.
local failure = redis.pcall('SET', KEYS[1], '', 'XX')

-- Redis cannot save to its disk, or lacks replicas. Every write fails with this error, and reads work.
local write_error = failure and (failure.err:find('MISCONF') or failure.err:find('NOREPLICAS')) and failure

-- Redis is at `maxmemory`. It is left to us to refuse what would grow, and to let the rest finish.
local is_full = failure and not write_error
if is_full then
  -- This write passes on a full primary. It fails on a replica, which must not be read.
  redis.call('DEL', KEYS[1])
end

-- Every key begins with this. On a Cluster it holds a hash tag.
local prefix = KEYS[1]:sub(1, -#'nothing' - 1)

-- While a Cluster moves a slot, it runs a script only where its declared keys are. Some keys are
-- known only from a record, so the script gives those back unused, and is called again with them.
local declared, undeclared = {}, {}
for _, key in ipairs(KEYS) do
  declared[key] = true
end

local function may_use(key)
  if declared[key] or not prefix:find('{', 1, true) then
    return true
  end
  undeclared[#undeclared + 1] = key
  return false
end

local function ask_for_keys()
  return #undeclared > 0 and redis.error_reply('AGUIKEYS ' .. table.concat(undeclared, ' '))
end

local seconds, microseconds = unpack(redis.call('TIME'))
local now = seconds * 1000 + math.floor(microseconds / 1000)

-- Lua would write a large number with an exponent.
local function whole(number)
  return string.format('%.0f', number)
end

local function keep_until(key, expiry)
  if redis.call('PTTL', key) < expiry - now then
    redis.call('PEXPIREAT', key, whole(expiry))
  end
end

