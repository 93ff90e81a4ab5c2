-- Adds a batch of events to a run. It follows record.lua. It runs for every token, and so is a script
-- of its own, which defines and reads only what it needs. It gives the limit that refuses the batch,
-- if one does.

local first, last, lines = unpack(ARGV, 4, 6)
local fields = redis.call('HMGET', record_key, 'version', 'stage', 'count', 'expiry', 'grace')
run = { version = fields[1], stage = fields[2], count = fields[3], expiry = fields[4], grace = fields[5] }

if not is_live() then
  return redis.error_reply('AGUILAPSED the run is not live')
elseif run.version ~= VERSION then
  return wrong_version(run)
elseif run.count == last then
  return false
elseif run.count ~= first then
  return redis.error_reply('AGUILAPSED events are missing')
elseif write_error then
  return write_error
elseif is_full then
  return 'memory'
end

local caller = redis.call('HGET', callers_key, handle)
local lack = lack_of_room(held_bytes_key, caller, #lines, unpack(ARGV, 7))
if not lack then
  add(caller, first, last, lines)
  wake()
end
return lack
