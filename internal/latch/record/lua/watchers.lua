-- The groups that watch a latch: a sorted set of their ids, by when each last asked to.
-- A watch is good for one notification. That either ends the group's round or makes it
-- read, and the read watches again.
--
-- Watches only speed things up, so nothing here may fail a call. For a key of another
-- type, redis.pcall returns a table that is empty as a list.

local batch = require('batch')
local keys = require('keys')
local sender = ARGV[go.ARG_SENDER]:sub(go.PREFIX_SIZE + 1)

local watchers = {sender = sender}

local now -- printing a number is slow

local function keyName(field)
  return go.WATCHERS_PREFIX .. field:sub(go.PREFIX_SIZE + 1)
end

-- Returns the key, if the call has declared it.
local function keyOf(field)
  return keys.ifDeclared(keyName(field))
end

local function removeAll(key, groups)
  if #groups > 0 then
    redis.pcall('ZREM', key, unpack(groups))
  end
end

-- Makes the sender watch the record's round, and reports whether it did not before. A full
-- node does so too: a watch is small, and the group would not know to ask again.
function watchers.add(record)
  local key = keyOf(record.field)
  if not key then
    return false
  end
  now = now or string.format('%.0f', batch.micros)
  return redis.pcall('ZADD', key, now, sender) == 1
end

-- Removes a few groups that have stopped renewing the latch.
function watchers.prune(record)
  local key = keyOf(record.field)
  local silence = math.min(tonumber(record.header.ttl), go.LONGEST_WATCH)
  local cutoff = string.format('%.0f', batch.micros - silence * 1000)
  removeAll(key, redis.pcall('ZRANGEBYSCORE', key, '-inf', cutoff, 'LIMIT', '0', go.PRUNE_SIZE))
end

-- Removes and returns up to limit groups that asked no later than upTo. The newest
-- come first, as they are the likeliest to be alive.
function watchers.take(record, upTo, limit)
  local key = keyOf(record.field)
  if not key then
    return {}
  end
  local groups = redis.pcall('ZRANGE', key, upTo, '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', limit)
  removeAll(key, groups)
  return groups
end

function watchers.clear(record)
  local key = keyOf(record.field)
  if key then
    redis.call('UNLINK', key)
  end
end

-- Ends the call unless the key is declared, as keys.need does.
function watchers.need(field)
  keys.need(keyName(field))
end

-- A call; see watchers.go.
function watchers.unwatch(...)
  for _, field in ipairs({...}) do
    redis.pcall('ZREM', keys.need(keyName(field)), sender)
  end
  return ''
end

return watchers
