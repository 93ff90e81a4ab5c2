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

