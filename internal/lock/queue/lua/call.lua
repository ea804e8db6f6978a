-- What all of the lock's calls share: their writes to the hash, and a bound on their work.

local batch = require('batch')

local function store(call)
  if call.index then
    require('lock.index').store(call)
  end
  require('lock.sessions').store(call)
  if #call.deletions > 0 then
    redis.call('HDEL', batch.hash, unpack(call.deletions))
  end
  if #call.writes > 0 then
    redis.call('HSET', batch.hash, unpack(call.writes))
  end
end

-- Runs body(call, ...), which is to end with store(call), and returns what that returns.
local function run(body, ...)
  local call = {
    incarnation = batch.marker:match(go.SINCE_PATTERN),
    writes = {}, -- fields and values
    deletions = {},
    sessions = {}, -- by field; false for one that has ended
    changedSessions = {},
    steps = 0, -- of work so far, each about one command of Redis

    -- These are set when they apply:
    --   firstDue      the field go.DUE_FIELD, as it is stored
    --   index         once the index is in use
    --   storedQueues  the fields of the contended locks that it has dealt with
    --   pushes        channels and messages
    --   inconsistent  if the call failed now, what is stored could not be trusted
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
  if call.pushes then
    require('lock.inbox').push(call)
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
