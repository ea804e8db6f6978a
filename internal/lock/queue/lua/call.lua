-- What all of the lock's calls share: their writes to the hash, and a bound on their work.

local batch = require('batch')

local function store(call)
  if call.dueHasChanged then
    require('lock.due').store(call)
  end
  if call.notified then
    require('lock.notifications').store(call)
  end
  if #call.deletions > 0 then
    redis.call('HDEL', batch.hash, unpack(call.deletions))
  end
  if #call.writes > 0 then
    redis.call('HSET', batch.hash, unpack(call.writes))
  end
end

-- Runs body(call, ...), which is to end with store(call), and returns what that returns.
local function run(body, ...)
  -- Lua builds a table anew when it grows, which takes as long as a command of Redis. So the lock's
  -- tables start with all their fields, and its lists with room for four.
  local call = {
    incarnation = batch.marker:match('%d+', go.SINCE_FIRST),
    firstDue = false, -- the field go.DUE_FIELD, as it is stored
    writes = {nil, nil, nil, nil}, -- fields and values
    deletions = {nil, nil, nil, nil},
    steps = 0, -- of work so far, each about one command of Redis
    sessions = {}, -- by field, those that it has read; false for one that has ended

    indexKey = false, -- once the index is in use
    dueHasChanged = false,
    storedQueues = false, -- the fields of the contended locks that it has dealt with
    notified = false, -- the page that each session gets, by its field
    inconsistent = false, -- if it failed now, what is stored could not be trusted
  }
  local ok, text, list = pcall(body, call, ...)
  -- Rule: batch/failed-call-pushes-nothing
  if not ok then
    -- A script that fails keeps the writes that it has made.
    -- Rule: queue/half-written-is-lost
    if call.inconsistent then
      require('marker').reincarnate()
    end
    error(text, 0)
  end
  -- Only now, or the node could push a grant that it fails to store, and gives to a rival.
  if call.notified then
    require('lock.notifications').push(call)
  end
  return text, list
end

-- Returns the function that runs body.
local function wrap(body)
  return function(...)
    return run(body, ...)
  end
end

return {run = run, wrap = wrap, store = store}
