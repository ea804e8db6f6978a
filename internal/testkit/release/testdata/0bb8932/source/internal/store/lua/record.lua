-- The latch records. A name's field holds
--
--   <until> <promised> <accepted> <sets>|<header>
--
-- Until has 15 digits, and a ballot 32. The header is empty if there is no
-- latch, and otherwise starts '<round> <capacity> <ttl> <roster> '.
--
-- Each set is '<tag>,<birth>,<size>+<extra>=<arrivals>,<digest>;' and stands for a
-- sorted set under a key of its own. The tag is a round, for its arrivals, or a
-- roster, for the ids that a named latch expects. A member's score is the size that
-- the set had before its request, so birth and size name a prefix that never changes.
-- A member that starts 'c<n>' stands for n count-downs, of which all but one are
-- extra; the sum is there to show damage. The digest is the sum of the members'
-- hashes, which are their last 15 digits.

local NO_BALLOT, NEVER = '00000000000000000000000000000000', '000000000000000'
local instants, changed, announcements, births = {}, {}, {}, 0
local floor

-- Returns the time that lies a span ahead, as it is stored.
local function after(span)
  instants[span] = instants[span] or format('%015.0f', now + span)
  return instants[span]
end

local function getFloor()
  if not floor then
    local found = call('HGET', hash, 'floor') or NO_BALLOT
    if found ~= NO_BALLOT and (#found ~= 32 or find(found, '%D')) then error('DAMAGED', 0) end
    floor = found
  end
  return floor
end

local function keyOf(r, tag) return named('set:' .. tag .. sub(r.field, 2)) end

local function readHeader(text)
  if text == '' then return {text = text} end
  local round, capacity, ttl, roster = match(text, '^([^ ]+) (%d+) (%d+) ([^ ]+) ')
  if not round then error('DAMAGED', 0) end
  return {text = text, round = round, capacity = capacity + 0, ttl = ttl, roster = roster}
end

local function erase(r)
  for _, set in pairs(r.sets) do call('UNLINK', set.key) end
  call('HDEL', hash, r.field)
  call('ZREM', named('changed'), r.field)
end

-- Fills in r's sets, and reports whether the node still has them all.
local function loadSets(r, text, at)
  local whole = true
  while sub(text, at, at) ~= '|' do
    local _, last, tag, birth, size, extra, arrivals, digest = find(text, '^([^,|]+),([^,]+),(%d+)%+(%d+)=(%d+),(%d+);', at)
    if not last or size + extra ~= arrivals + 0 then error('DAMAGED', 0) end
    local set = {key = keyOf(r, tag), birth = birth, size = size + 0, extra = extra + 0, digest = digest + 0, text = sub(text, at, last)}
    local found = call('ZCARD', set.key)
    if found ~= 0 and found ~= set.size then error('DAMAGED', 0) end
    r.sets[tag], whole, at = set, whole and found ~= 0, last + 1
  end
  return whole, at
end

local function load(field, text)
  text = text or call('HGET', hash, field)
  if not text then
    return {field = field, sets = {}, ends = NEVER, promised = getFloor(), accepted = NO_BALLOT, header = readHeader(''), lapsed = true, absent = true}
  end
  local _, last, ends, promised, accepted = find(text, '^(%d+) (%d+) (%d+) ')
  if last ~= 82 or #ends ~= 15 or #promised ~= 32 then error('DAMAGED', 0) end
  local r = {field = field, sets = {}, ends = ends, promised = promised, accepted = accepted, header = false, lapsed = true}
  local whole, bar = loadSets(r, text, 83)
  r.header = readHeader(sub(text, bar + 1))
  r.lapsed = not r.header.round or ends <= after(0)
  if whole then return r end
  reincarnate() -- the node has lost data, just as if it had restarted
  erase(r)
  return load(field)
end

local function encode(r)
  local sets = ''
  for _, set in pairs(r.sets) do sets = sets .. set.text end
  return r.ends .. ' ' .. r.promised .. ' ' .. r.accepted .. ' ' .. sets .. '|' .. r.header.text
end

-- Returns the reply about r: its text, after an L if its latch has lapsed.
local function show(r, text)
  text = text or encode(r)
  return r.lapsed and r.header.round and 'L' .. text or text
end

-- Stores r, and shows it.
local function save(r)
  local text = encode(r)
  call('HSET', hash, r.field, text)
  return show(r, text)
end

local function renew(r)
  local ends = after(r.header.ttl)
  r.ends, r.lapsed = ends > r.ends and ends or r.ends, false
end

-- Keeps the sweepers away from a latch that is being made.
local function spare(r)
  if not r.header.round then r.ends = after(memory) end
end

local function isFull(r)
  local capacity, set = r.header.capacity, r.sets[r.header.round]
  return set and capacity > 0 and set.size + set.extra >= capacity
end

local function noteChange(r)
  local length = #changed
  changed[length + 1], changed[length + 2] = changed[1] or format('%.0f', micros), r.field
end

-- If a trusted majority announces that it is full under one ballot, and has
-- promised no other, the waiters need not read.
local function announce(r)
  local opened = isFull(r) and r.promised == r.accepted and find(marker, '^%d+ . %d+ 1', 44)
  announcements[#announcements + 1] = format('%s %s %d ', opened and r.header.round or '-', r.accepted, #r.field - 2) .. sub(r.field, 3)
end

local function scoresOf(set, members)
  return set and #members > 0 and call('ZMSCORE', set.key, unpack(members)) or {}
end

-- Adds the members that have no score, while the set stands for fewer than limit.
local function grow(r, tag, members, scores, limit)
  local set, size, extra, digest = r.sets[tag], 0, 0, 0
  if set then size, extra, digest = set.size, set.extra, set.digest end
  local score, additions, length, seen = size == 0 and '0' or format('%d', size), {}, 0, {}
  for i = 1, #members do
    local member = members[i]
    if size + extra < limit and not scores[i] and not seen[member] then
      local count = match(member, '^c(%d+)')
      seen[member], size, extra, digest = true, size + 1, extra + (count or 1) - 1, (digest + sub(member, -15)) % 1e15
      additions[length + 1], additions[length + 2], length = score, member, length + 2
    end
  end
  if length == 0 then return end
  local wasFull, key, birth = isFull(r), set and set.key or keyOf(r, tag), set and set.birth
  if not set then
    births = births + 1
    birth = format('%s.%s.%d', sub(sender, 3), seq, births)
    call('UNLINK', key) -- it may have outlived an evicted record
  end
  callAll('ZADD', key, additions, length)
  local text = format('%s,%s,%d+%d=%d,%.0f;', tag, birth, size, extra, size + extra, digest)
  r.sets[tag] = {key = key, birth = birth, size = size, extra = extra, digest = digest, text = text}
  noteChange(r)
  if not wasFull and isFull(r) then announce(r) end
end

local function spreadNews()
  pcall(callAll, 'ZADD', named('changed'), changed, #changed) -- only a hint, so a foreign key may not fail the batch
  if #announcements > 0 then try('PUBLISH', named('latches'), concat(announcements)) end
end
