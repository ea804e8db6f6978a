-- One latch's record. Its field holds
--
--   [@<watchers> ]<expiry> <promised> <accepted> <sets>|<header>
--
-- The expiry and the ballots have fixed widths, so they compare as text. The header is
-- empty if there is no latch, and otherwise starts '<round> <capacity> <ttl> <expected ids> '.
-- Module latch.sets explains the sets, and latch.watchers the watchers, which replies leave out.

local batch = require('batch')
local sets = require('latch.sets')
local retention = ARGV[go.ARG_RETENTION]

local instants = {} -- by span; printing a number is slow

-- Returns the time that lies so many milliseconds ahead, as it is stored.
local function after(span)
  instants[span] = instants[span] or string.format(go.EXPIRY_FORMAT, batch.now + span)
  return instants[span]
end

local minimum -- once it has been read

-- Returns the promise that stands for all names without a record, after raising it to least.
local function minimumPromise(least)
  if not minimum then
    local stored = redis.call('HGET', batch.hash, go.MINIMUM_PROMISE_FIELD) or go.NO_BALLOT
    if #stored ~= go.BALLOT_SIZE or stored:find('%D') then
      error(go.DAMAGED, 0)
    end
    minimum = stored
  end
  if least and minimum < least then
    minimum = least
    redis.call('HSET', batch.hash, go.MINIMUM_PROMISE_FIELD, minimum)
  end
  return minimum
end

local function parseHeader(text)
  if text == '' then
    return {text = text}
  end
  local round, capacity, ttl, expected = text:match('^([^ ]+) (%d+) (%d+) ([^ ]+) ')
  if not round then
    error(go.DAMAGED, 0)
  end
  return {text = text, round = round, capacity = capacity + 0, ttl = ttl, expected = expected}
end

local function erase(record)
  local index = require('keys').need(go.INDEX_KEY)
  sets.dropExcept(record)
  if record.watchers:sub(-1) == go.OVERFLOW_MARK then
    require('latch.overflow').clear(record)
  end
  redis.call('HDEL', batch.hash, record.field)
  redis.pcall('ZREM', index, record.field) -- only a hint, so it may fail
end

local function absent(field)
  return {
    field = field,
    watchers = '',
    expiry = go.NO_EXPIRY,
    promised = minimumPromise(),
    accepted = go.NO_BALLOT,
    sets = {},
    header = parseHeader(''),
    expired = true,
    absent = true,
  }
end

-- Returns the record in field, whose text the caller may have read already.
local function load(field, text)
  text = text or redis.call('HGET', batch.hash, field)
  if not text then
    return absent(field)
  end
  local watchers = ''
  local start = 1
  if text:sub(1, 1) == '@' then
    start = (text:find(' ', 1, true) or 1) + 1
    watchers = text:sub(2, start - 2)
  end
  local _, last, expiry, promised, accepted = text:find('^(%d+) (%d+) (%d+) ', start)
  if not last or #expiry ~= go.EXPIRY_SIZE or #promised ~= go.BALLOT_SIZE or #accepted ~= go.BALLOT_SIZE then
    error(go.DAMAGED, 0)
  end
  local record = {
    field = field,
    watchers = watchers,
    expiry = expiry,
    promised = promised,
    accepted = accepted,
    sets = {},
    header = false,
    expired = true,
  }
  local intact, bar = sets.load(record, text, last + 1)
  record.header = parseHeader(text:sub(bar + 1))
  record.expired = not record.header.round or expiry <= after(0)
  -- Rule: marker/notices-eviction
  if intact then
    return record
  end
  -- A set was evicted. The node has lost data, just as if it had restarted.
  erase(record)
  require('marker').reincarnate()
  return absent(field)
end

local function encode(record)
  local summaries = ''
  for _, set in pairs(record.sets) do
    summaries = summaries .. set.text
  end
  local ballots = record.promised .. ' ' .. record.accepted
  return record.expiry .. ' ' .. ballots .. ' ' .. summaries .. '|' .. record.header.text
end

-- Returns the reply about a record: its text, after a prefix if its latch has expired.
local function toReply(record, text)
  text = text or encode(record)
  return record.expired and record.header.round and go.EXPIRED_PREFIX .. text or text
end

-- Stores a record, and returns the reply.
local function save(record)
  local text = encode(record)
  local stored = text
  if record.watchers ~= '' then
    stored = '@' .. record.watchers .. ' ' .. text
  end
  redis.call('HSET', batch.hash, record.field, stored)
  return toReply(record, text)
end

local function renew(record)
  local expiry = after(record.header.ttl)
  if expiry > record.expiry then
    record.expiry = expiry
  end
  record.expired = false
end

-- Keeps the sweepers away from a latch that is being made.
local function reserve(record)
  if not record.header.round then
    record.expiry = after(retention)
  end
end

return {
  after = after,
  minimumPromise = minimumPromise,
  parseHeader = parseHeader,
  erase = erase,
  load = load,
  toReply = toReply,
  save = save,
  renew = renew,
  reserve = reserve,
}
