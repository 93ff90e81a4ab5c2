-- What follows prelude.lua in every script but the one for tokens, which needs none of it.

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

