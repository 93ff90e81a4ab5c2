-- The operations on documents, which are threads. ARGV is the operation, and then its own arguments.
-- Each is safe to repeat. None of these keys expires.

local operation = ARGV[1]

if operation == 'list' then
  return redis.call('ZREVRANGEBYLEX', KEYS[2], ARGV[2], '-', 'LIMIT', 0, ARGV[3])
elseif operation == 'unused' then
  return redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', '(' .. ARGV[2], 'LIMIT', 0, ARGV[3])
end

local document, index, list, by_use, user_bytes = unpack(KEYS, 2)
local address = ARGV[2]
local user, key = address:match('^(%x+) %x+ (%x+)$')

-- These fields begin with a sign that no part's name has.
local revision, place, bytes = unpack(redis.call('HMGET', document, '@revision', '@place', '@bytes'))
revision = revision or '0'

local function hash_of(name)
  return name:sub(1, #'index:') == 'index:' and index or document
end

local function found(parts)
  return { revision, redis.call('HGET', user_bytes, user) or 0, parts }
end

local function count(growth)
  if redis.call('HINCRBY', user_bytes, user, whole(growth)) == 0 then
    redis.call('HDEL', user_bytes, user)
  end
end

if operation == 'parts' then
  local parts = {}
  for number = 3, #ARGV do
    parts[number - 2] = redis.call('HGET', hash_of(ARGV[number]), ARGV[number])
  end
  return found(parts)
elseif operation == 'index' then
  return found(redis.call('HGETALL', index))
elseif operation == 'delete' then
  if place and revision == ARGV[3] then
    redis.call('DEL', document, index)
    redis.call('ZREM', list, place)
    redis.call('ZREM', by_use, address)
    count(0 - bytes)
  end
  return (not place or revision == ARGV[3]) and 1 or 0
end

local from, to, time, may_give_way = unpack(ARGV, 3, 6)
if revision ~= from and revision ~= to then
  return 'conflict'
elseif is_full and may_give_way == '1' and revision ~= to then
  return 'full'
end

-- A name is followed by its value, which is empty if the part is to be removed.
local growth = 0
for number = 7, #ARGV, 2 do
  local name, value = ARGV[number], ARGV[number + 1]
  local old = redis.call('HSTRLEN', hash_of(name), name)
  growth = growth - (old > 0 and #name + old or 0)
  if value == '' then
    redis.call('HDEL', hash_of(name), name)
  else
    redis.call('HSET', hash_of(name), name, value)
    growth = growth + #name + #value
  end
end
if revision ~= to then
  redis.call('ZREM', list, place or '')
  place = string.format('%020.0f %s', time, key)
  redis.call('ZADD', list, 0, place)
  redis.call('HSET', document, '@revision', to, '@place', place)
end
redis.call('ZADD', by_use, time, address)
redis.call('HINCRBY', document, '@bytes', whole(growth))
count(growth)
return 'yes'
