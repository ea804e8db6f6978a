-- The calls that compare, copy and clear out records. They are documented in repair.go.

local keys = require('keys')
local records = require('latch.record')
local sets = require('latch.sets')

local repair = {}

function repair.get(field)
  return records.toReply(records.load(field))
end

-- Returns a set's id, and its elements of rank first to last.
function repair.fetch(field, tag, first, last)
  local record = records.load(field)
  local set = record.sets[tag]
  if not set then
    return '', {}
  end
  return set.id, redis.call('ZRANGE', sets.keyOf(record, tag), first, last)
end

-- Returns a set's id, and a digit for each element: 1 if it is not among the
-- first size. If fill is '1', it also adds those.
function repair.offer(field, tag, size, fill, ...)
  local record = records.load(field)
  local elements = {...}
  local scores = sets.scoresOf(record, tag, elements)
  local known = tonumber(size)
  local lacking = {}
  for i = 1, #elements do
    lacking[i] = scores[i] and tonumber(scores[i]) < known and '0' or '1'
  end
  if fill == '1' then
    sets.add(record, tag, elements, scores, math.huge)
    records.reserve(record)
    records.save(record)
  end
  return record.sets[tag] and record.sets[tag].id or '', {table.concat(lacking)}
end

repair.raiseMinimumPromise = records.minimumPromise

function repair.forget(field, ballot, nextBallot)
  local record = records.load(field)
  if record.promised == ballot then
    -- Rule: record/forget-raises-minimum-promise
    records.minimumPromise(nextBallot)
    records.erase(record)
  end
  return ''
end

-- A call; see watchers.go.
function repair.unwatch(field)
  local record = records.load(field)
  if record.watchers ~= '' then
    require('latch.watchers').remove(record)
    records.save(record)
  end
  return ''
end

-- For maintenance.sweep. Only a ballot can end a latch, so this lists those that
-- have expired. Of the others it lists the sets, for verify.
function repair.sweep(field, text, found)
  local sound, record = pcall(records.load, field, text)
  if not sound then
    return false
  end
  if not record.absent and record.expiry <= records.after(0) then
    table.insert(found, field)
    return false
  end
  for tag in pairs(record.sets) do
    table.insert(found, sets.keyName(record, tag))
  end
  return false
end

-- Notices the loss of any of these sets, by loading its record.
function repair.verify(...)
  for _, keyName in ipairs({...}) do
    if redis.pcall('ZCARD', keys.need(keyName)) == 0 then
      local field = go.PREFIX .. keyName:match('^[^:]*:[^:]*:(.*)')
      require('latch.overflow').need(field)
      records.load(field)
    end
  end
  return ''
end

return repair
