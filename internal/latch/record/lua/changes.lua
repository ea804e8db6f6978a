-- The index of the latches' last times of change. Groups poll it, to make up for lost
-- pushes. The calls are documented in changes.go.

local batch = require('batch')
local keys = require('keys')

local changes = {}

local pending -- times and fields, for one ZADD after the batch
local now

function changes.index(record)
  if not pending then
    pending = {}
    now = string.format('%.0f', batch.micros)
    batch.afterCalls = batch.afterCalls or {}
    table.insert(batch.afterCalls, function()
      -- The index is only a hint, so a key of another type in its place may not fail the batch.
      pcall(redis.call, 'ZADD', keys.ifDeclared(go.INDEX_KEY), unpack(pending))
    end)
  end
  local length = #pending
  pending[length + 1] = now
  pending[length + 2] = record.field
end

function changes.all(since, limit)
  local index = keys.need(go.INDEX_KEY)
  if redis.call('ZCOUNT', index, since, '+inf') > tonumber(limit) then
    return 'many'
  end
  return '', redis.call('ZRANGEBYSCORE', index, since, '+inf')
end

function changes.among(since, ...)
  local fields = {...}
  local times = redis.call('ZMSCORE', keys.need(go.INDEX_KEY), ...)
  local changed = {}
  for i = 1, #fields do
    if times[i] and tonumber(times[i]) >= tonumber(since) then
      table.insert(changed, fields[i])
    end
  end
  return '', #changed > 0 and changed or nil
end

return changes
