-- A node's part in the latch's register: it is a CASPaxos acceptor that also takes
-- arrivals. The calls are documented in calls.go.

local records = require('latch.record')
local sets = require('latch.sets')

local function isSettled(record)
  return record.promised == record.accepted
end

local function isRunning(record)
  return record.header.round and record.header.capacity > 0 and not sets.isComplete(record)
end

local function promiseOn(record, ballot)
  if ballot < record.promised then
    return records.toReply(record)
  end
  record.promised = ballot
  records.reserve(record)
  return records.save(record)
end

local function promise(field, ballot)
  return promiseOn(records.load(field), ballot)
end

-- Renews the latch. If there is none, and nobody is making one, it promises ballot, if any.
local function readAndRenew(field, ballot, watch)
  local record = records.load(field)
  if ballot ~= '' and not record.header.round then
    sets.needRoom()
    if record.absent or isSettled(record) then
      return promiseOn(record, ballot)
    end
  end
  if record.expired then
    return records.toReply(record)
  end
  -- Rule: watch/read-watches
  if watch and isRunning(record) then
    require('latch.watchers').add(record)
  end
  records.renew(record)
  return records.save(record)
end

-- Splits elements into those that the latch expects, and the others.
local function splitByExpected(record, elements)
  local scores = sets.scoresOf(record, record.header.expected, elements)
  local known = {}
  local unknown = {}
  for i = 1, #elements do
    table.insert(scores[i] and known or unknown, elements[i])
  end
  return known, unknown
end

-- Renews the latch and adds arrivals. It lists those that the latch does not expect.
local function arrive(field, round, expected, ...)
  local record = records.load(field)
  if record.expired then
    return records.toReply(record)
  end
  sets.needRoom()

  -- Rival creators may propose the same round, each with its own expected ids.
  local expectsTheSame = record.header.expected == expected
  local elements = {...}
  local unknown
  if expectsTheSame and expected ~= go.NO_TAG then
    elements, unknown = splitByExpected(record, elements)
  end
  -- During a ballot an arrival would not count, and would make its accept miss.
  -- Rule: record/arrival-needs-same-expected-ids
  if record.header.round == round and expectsTheSame and isSettled(record) then
    sets.add(record, round, elements, sets.scoresOf(record, round, elements), record.header.capacity)
  end
  records.renew(record)
  return records.save(record), unknown
end

-- Reports whether the node has the arrivals that go with a header: either they have
-- this size and digest, or the sender has filled them under this set id.
local function hasArrivals(record, header, size, digest, setID)
  if size == 0 then
    return true
  end
  local arrivals = record.sets[header.round]
  if not arrivals then
    return false
  end
  local same = arrivals.size == size and arrivals.digest == digest
  local filled = arrivals.size >= size and arrivals.id == setID
  return same or filled
end

local function hasExpectedIDs(record, header)
  if not header.round or header.expected == go.NO_TAG then
    return true
  end
  local ids = record.sets[header.expected]
  return ids and string.format('%d-%.0f', ids.size, ids.digest) == header.expected
end

-- Stores a header, provided that the node has the sets that go with it.
local function accept(field, ballot, text, size, digest, setID, watch)
  local record = records.load(field)
  local old = record.header
  local new = records.parseHeader(text)
  -- Rule: record/accept-needs-arrivals
  local hasSets = hasArrivals(record, new, size + 0, digest + 0, setID) and hasExpectedIDs(record, new)
  if ballot < record.promised or not hasSets then
    return go.REFUSED_PREFIX .. records.toReply(record)
  end
  if new.round and not old.round then
    sets.needRoom()
  end

  -- A repeated accept must not take away what a later ballot has prepared.
  if ballot ~= record.accepted then
    if next(record.sets) then
      sets.dropExcept(record, new.round, new.expected)
    end
    require('latch.changes').index(record)
  end
  if old.round ~= new.round then
    record.expiry = go.NO_EXPIRY
  end
  record.promised = ballot
  record.accepted = ballot
  record.header = new
  if new.round then
    records.renew(record)
  end
  if watch and record.watchers ~= '' then
    require('latch.watchers').remove(record) -- the reply tells the sender what a notification would
  end
  if record.watchers ~= '' and old.text ~= new.text then
    require('latch.notifications').notify(record, sets.isComplete(record))
  end
  -- Rule: watch/accept-watches
  if watch and isRunning(record) then
    require('latch.watchers').add(record)
  end
  return records.save(record)
end

return {promise = promise, readAndRenew = readAndRenew, arrive = arrive, accept = accept}
