-- Adds a batch of events to a run. It follows record.lua. It runs for every token, and so is a script
-- of its own, which defines and reads only what it needs.

local first, last, lines, max_bytes = unpack(ARGV, 4)
local fields = redis.call('HMGET', record_key, 'version', 'stage', 'count', 'expiry')
run = { version = fields[1], stage = fields[2], count = fields[3], expiry = fields[4] }

if not is_live() then
  return redis.error_reply('AGUILAPSED the run is not live')
elseif run.version ~= VERSION then
  return wrong_version(run)
elseif run.count == last then
  return 1
elseif run.count ~= first then
  return redis.error_reply('AGUILAPSED events are missing')
elseif write_error then
  return write_error
elseif is_full or not has_room(#lines, max_bytes) then
  return 0
end
add(first, last, lines)
wake()
return 1
