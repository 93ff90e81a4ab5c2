-- The start of both scripts.

local VERSION = '1'

-- Redis judges a script by its first write, and then refuses nothing for want of memory or of a
-- primary. So these two, which change nothing, come first. The SET fails if Redis is full, and
-- leaves it to us to refuse what would grow and let the rest finish. The DEL fails on a replica.
local is_full = redis.pcall('SET', 'agui-wire:nothing', '', 'XX') and true
redis.call('DEL', 'agui-wire:nothing')

local seconds, microseconds = unpack(redis.call('TIME'))

