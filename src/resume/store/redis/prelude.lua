-- The start of every script.

local VERSION = '1'

-- Redis judges a script by its first write, and then refuses nothing for want of memory or of a
-- primary. So these two, which change nothing, come first. The SET fails if Redis is full, and
-- leaves it to us to refuse what would grow and let the rest finish. The DEL fails on a replica.
local is_full = redis.pcall('SET', KEYS[1], '', 'XX') and true
redis.call('DEL', KEYS[1])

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

