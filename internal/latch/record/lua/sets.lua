-- A record's sets. Each is a sorted set under a key of its own, and a summary in the record:
--
--   <tag>,<set id>,<size>+<extra>=<arrivals>,<digest>;
--
-- The tag names a round, for its arrivals, or the ids that a named latch expects. An
-- element's score is the size that the set had before its call, so a set id and a size
-- name a prefix that never changes. A bundle stands for several count-downs, of which
-- all but one are extra; the sum is there to show damage. The digest is the sum of the
-- elements' hashes, which are their last digits.

local batch = require('batch')
local keys = require('keys')
local sender = ARGV[go.ARG_SENDER]
local seq = ARGV[go.ARG_SEQ]

local created = 0 -- sets, in this batch

local function keyName(record, tag)
  return go.SET_PREFIX .. tag .. ':' .. record.field:sub(go.PREFIX_SIZE + 1)
end

local function keyOf(record, tag)
  local set = record.sets[tag]
  return set and set.key or keys.need(keyName(record, tag))
end

-- A full node keeps what it has going, and lets it be swept, but takes nothing new.
local function needRoom()
  if batch.full then
    error(go.OUT_OF_MEMORY, 0)
  end
end

-- Fills in record.sets from the summaries that start at a place in text. It reports whether
-- the node still has the sets that are declared, and where the summaries end. That of any
-- other set is true of what was stored, which is all that a read needs; the sweepers find
-- out whether it is still there.
local function load(record, text, at)
  local intact = true
  while text:sub(at, at) ~= '|' do
    local _, last, tag, id, size, extra, arrivals, digest = text:find('^([^,|]+),([^,]+),(%d+)%+(%d+)=(%d+),(%d+);', at)
    if not last or size + extra ~= arrivals + 0 then
      error(go.DAMAGED, 0)
    end
    local set = {
      key = keys.ifDeclared(keyName(record, tag)),
      id = id,
      size = size + 0,
      extra = extra + 0,
      digest = digest + 0,
      text = text:sub(at, last),
    }
    local storedSize = set.key and redis.call('ZCARD', set.key) or set.size
    -- Rule: record/arrival-counts-once#check
    if storedSize ~= 0 and storedSize ~= set.size then
      error(go.DAMAGED, 0)
    end
    record.sets[tag] = set
    intact = intact and storedSize ~= 0
    at = last + 1
  end
  return intact, at
end

-- Deletes the record's sets, but for those with the given tags.
local function dropExcept(record, kept, alsoKept)
  local tags = {}
  local names = {}
  for tag in pairs(record.sets) do
    if tag ~= kept and tag ~= alsoKept then
      table.insert(tags, tag)
      table.insert(names, keyName(record, tag))
    end
  end
  table.sort(names)
  keys.needAll(names)
  for _, tag in ipairs(tags) do
    redis.call('UNLINK', record.sets[tag].key)
    record.sets[tag] = nil
  end
end

-- Returns each element's score, which is false or nil if the set lacks it.
local function scoresOf(record, tag, elements)
  if not record.sets[tag] or #elements == 0 then
    return {}
  end
  return redis.call('ZMSCORE', keyOf(record, tag), unpack(elements))
end

-- Reports whether the record has all the arrivals that its round needs.
local function isComplete(record)
  local capacity = record.header.capacity
  local arrivals = record.sets[record.header.round]
  return arrivals and capacity > 0 and arrivals.size + arrivals.extra >= capacity
end

-- Adds the elements that have no score, while the set stands for fewer than limit.
local function add(record, tag, elements, scores, limit)
  local old = record.sets[tag]
  local size = old and old.size or 0
  local extra = old and old.extra or 0
  local digest = old and old.digest or 0

  local score = string.format('%d', size)
  local additions = {}
  local seen = {}
  for i = 1, #elements do
    local element = elements[i]
    -- Rule: record/arrival-counts-once#add
    if size + extra < limit and not scores[i] and not seen[element] then
      seen[element] = true
      size = size + 1
      local arrivals = element:match(go.BUNDLE_PATTERN) or 1
      extra = extra + arrivals - 1
      digest = (digest + element:sub(-go.HASH_SIZE)) % go.HASH_MODULUS
      local length = #additions
      additions[length + 1] = score
      additions[length + 2] = element
    end
  end
  if #additions == 0 then
    return
  end

  needRoom()
  local wasComplete = isComplete(record)
  local key = keyOf(record, tag)
  local id = old and old.id
  if not old then
    created = created + 1
    id = string.format('%s.%s.%d', sender:sub(go.PREFIX_SIZE + 1), seq, created)
    redis.call('UNLINK', key) -- it may have outlived an evicted record
  end
  redis.call('ZADD', key, unpack(additions))
  local text = string.format('%s,%s,%d+%d=%d,%.0f;', tag, id, size, extra, size + extra, digest)
  record.sets[tag] = {key = key, id = id, size = size, extra = extra, digest = digest, text = text}

  require('latch.changes').index(record)
  local completed = not wasComplete and isComplete(record)
  if completed and record.watchers ~= '' then
    require('latch.notifications').notify(record, true)
  end
end

return {
  keyName = keyName,
  keyOf = keyOf,
  needRoom = needRoom,
  load = load,
  dropExcept = dropExcept,
  scoresOf = scoresOf,
  isComplete = isComplete,
  add = add,
}
