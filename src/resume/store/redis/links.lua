-- The links of one thread, which are the keys after the first. ARGV is the operation, and then its
-- own arguments. Each is safe to repeat. An empty text stands for a link that leads nowhere.

local operation, count = ARGV[1], #KEYS - 1

local targets = {}
for index = 1, count do
  targets[index] = redis.call('GET', KEYS[index + 1]) or ''
end

if operation == 'follow' then
  return targets
elseif operation == 'renew' then
  local lifetime, handle = ARGV[2], ARGV[3]
  for index = 1, count do
    if targets[index] == handle then
      redis.call('PEXPIRE', KEYS[index + 1], lifetime)
    end
  end
  return
end

-- The lifetime is followed by the new target of each link, and then perhaps by the old ones.
local lifetime = ARGV[2]
for index = 1, count do
  local new, old = ARGV[2 + index], ARGV[2 + count + index]
  if old and targets[index] ~= old and targets[index] ~= new then
    return 0
  end
end
for index = 1, count do
  local new = ARGV[2 + index]
  if new == '' then
    redis.call('DEL', KEYS[index + 1])
  else
    redis.call('SET', KEYS[index + 1], new, 'PX', lifetime)
  end
end
return 1
