-- The latch records. A name's field holds
--
--   <until> <promised> <accepted> <sets>|<header>
--
-- Ballots are 32 digits, so they compare as text. The header is empty if there
-- is no latch, and otherwise starts '<round> <capacity> <ttl> <roster> '.
--
-- Each set is '<tag>,<birth>,<size>,<digest>;' and stands for a sorted set under
-- a key of its own. The tag is a round, for its arrivals, or a roster, for the
-- ids that a named latch expects. A member's score is the size that the set had
-- before it came, so birth and size together name a prefix that never changes.
-- The digest is the sum of the members' hashes, which are their last 15 digits.

local function latchRequests(requests)
  local NO_BALLOT = '00000000000000000000000000000000'
  local changedKey = prefix .. 'changed'
  local changed, announcements, births = {}, {}, 0
  local floor

  local function getFloor()
    floor = floor or call('HGET', hash, 'floor') or NO_BALLOT
    if #floor ~= 32 or find(floor, '%D') then error('DAMAGED', 0) end
    return floor
  end

  local function keyOf(r, tag) return prefix .. 'set:' .. tag .. sub(r.field, 2) end

  local function setHeader(r, header)
    r.header, r.round, r.capacity, r.ttl, r.roster = header, match(header, '^(%S+) (%d+) (%d+) (%S+) ')
    if r.round then r.capacity = number(r.capacity) elseif header ~= '' then error('DAMAGED', 0) end
  end

  local function erase(r)
    for _, set in pairs(r.sets) do call('UNLINK', set.key) end
    call('HDEL', hash, r.field)
    call('ZREM', changedKey, r.field)
  end

  local function load(field, text)
    text = text or call('HGET', hash, field)
    local r = {field = field, sets = {}, header = '', lapsed = true, ends = 0, promised = NO_BALLOT, accepted = NO_BALLOT}
    if not text then
      r.promised, r.absent = getFloor(), true
      return r
    end
    local _, last, ends, promised, accepted, sets = find(text, '^(%d+) (%d+) (%d+) ([^|]*)|')
    if not last or #promised ~= 32 or #accepted ~= 32 then error('DAMAGED', 0) end
    setHeader(r, sub(text, last + 1))
    r.ends, r.promised, r.accepted = number(ends), promised, accepted
    r.lapsed = not r.round or now >= r.ends

    local evicted, length = false, 0
    for tag, birth, size, digest in string.gmatch(sets, '([^,]+),([^,]+),(%d+),(%d+);') do
      length = length + #tag + #birth + #size + #digest + 4
      local set = {key = keyOf(r, tag), birth = birth, size = number(size), digest = number(digest)}
      local found = call('ZCARD', set.key)
      if found ~= 0 and found ~= set.size then error('DAMAGED', 0) end
      r.sets[tag], evicted = set, evicted or found == 0
    end
    if length ~= #sets then error('DAMAGED', 0) end
    if not evicted then return r end
    reincarnate() -- the node has lost data, just as if it had restarted
    erase(r)
    return load(field)
  end

  -- Returns the reply that shows r, and stores r if asked to.
  local function show(r, save, refused)
    local sets = ''
    for tag, set in pairs(r.sets) do
      sets = sets .. format('%s,%s,%d,%.0f;', tag, set.birth, set.size, set.digest)
    end
    local text = ' ' .. r.promised .. ' ' .. r.accepted .. ' ' .. sets .. '|' .. r.header
    if save then call('HSET', hash, r.field, format('%.0f', r.ends) .. text) end
    return (r.lapsed and (refused and 'LR' or 'L-') or (refused and '-R' or '--')) .. text
  end

  local function sizeOf(r, tag) return r.sets[tag] and r.sets[tag].size or 0 end

  local function isFull(r) return r.round and r.capacity > 0 and sizeOf(r, r.round) >= r.capacity end

  local function noteChange(r)
    changed[#changed + 1] = micros
    changed[#changed + 1] = r.field
  end

  -- If a trusted majority announces that it is full under one ballot, and has
  -- promised no other, the waiters need not read.
  local function announce(r)
    local opened = isFull(r) and r.promised == r.accepted and find(marker, ' 1 %d+$')
    announcements[#announcements + 1] = format('%s %s %d ', opened and r.round or '-', r.accepted, #r.field - 2) .. sub(r.field, 3)
  end

  local function scoresOf(set, members)
    return set and #members > 0 and call('ZMSCORE', set.key, unpack(members)) or {}
  end

  -- Adds the members that have no score, while the set is smaller than limit.
  local function grow(r, tag, members, scores, limit)
    local set = r.sets[tag]
    local size, digest = set and set.size or 0, set and set.digest or 0
    local score, additions, length, seen = format('%d', size), {}, 0, {}
    for i = 1, #members do
      local member = members[i]
      if size < limit and not scores[i] and not seen[member] then
        seen[member], size, digest = true, size + 1, (digest + sub(member, -15)) % 1e15
        additions[length + 1], additions[length + 2], length = score, member, length + 2
      end
    end
    if length == 0 then return end
    if not set then
      births = births + 1
      set = {key = keyOf(r, tag), birth = format('%s.%s.%d', sub(sender, 3), seq, births), size = 0}
      call('UNLINK', set.key) -- it may have outlived an evicted record
      r.sets[tag] = set
    end
    local wasFull = isFull(r)
    callAll('ZADD', set.key, additions)
    set.size, set.digest = size, digest
    noteChange(r)
    if not wasFull and isFull(r) then announce(r) end
  end

  local function renew(r) r.ends, r.lapsed = math.max(r.ends, now + r.ttl), false end

  -- Keeps the sweepers away from a latch that is being made.
  local function spare(r)
    if not r.round then r.ends = now + memory end
  end

  local function promise(r, ballot)
    if ballot < r.promised then return show(r) end
    r.promised = ballot
    spare(r)
    return show(r, true)
  end

  function requests.peek(field) return show(load(field)) end

  function requests.promise(field, ballot) return promise(load(field), ballot) end

  -- Renews the latch. If there is none, and nobody is making one, it promises bid.
  function requests.look(field, bid)
    local r = load(field)
    if bid ~= '' and not r.round and (r.absent or r.promised == r.accepted) then return promise(r, bid) end
    if not r.lapsed then renew(r) end
    return show(r, not r.lapsed)
  end

  -- Renews the latch and adds arrivals. It lists those that are not on the roster.
  function requests.arrive(field, round, roster, ...)
    local r, members, strangers = load(field), {...}, nil
    if r.lapsed then return show(r) end
    if roster ~= '-' and roster == r.roster then
      local listed, known = scoresOf(r.sets[roster], members), {}
      strangers = {}
      for i = 1, #members do table.insert(listed[i] and known or strangers, members[i]) end
      members = known
    end
    -- During a ballot an arrival would not count, and would make Accept miss.
    -- The roster must match too, as rival creators may propose the same round.
    if r.round == round and r.roster == roster and r.promised == r.accepted then
      grow(r, round, members, scoresOf(r.sets[round], members), r.capacity)
    end
    renew(r)
    return show(r, true), strangers
  end

  -- Stores a header, provided that the node has the sets that go with it: the
  -- whole roster, and arrivals that have this digest or were filled under this birth.
  function requests.accept(field, ballot, header, size, digest, birth)
    local r, new = load(field), {}
    setHeader(new, header)
    local arrivals, roster = r.sets[new.round or ''], r.sets[new.roster or '']
    size = number(size)
    local hasArrivals = size == 0 or arrivals and
      (arrivals.size == size and arrivals.digest == number(digest) or arrivals.size >= size and arrivals.birth == birth)
    local hasRoster = not new.round or new.roster == '-' or roster and format('%d-%.0f', roster.size, roster.digest) == new.roster
    if ballot < r.promised or not hasArrivals or not hasRoster then return show(r, false, true) end

    -- A repeated Accept must not take away what a later ballot has prepared.
    if ballot ~= r.accepted then
      for tag, set in pairs(r.sets) do
        if set ~= arrivals and set ~= roster then
          call('UNLINK', set.key)
          r.sets[tag] = nil
        end
      end
      noteChange(r)
    end
    local news = r.round and r.header ~= header
    if r.round ~= new.round then r.ends = now end
    r.promised, r.accepted, r.lapsed = ballot, ballot, true
    setHeader(r, header)
    if r.round then renew(r) end
    if news then announce(r) end
    return show(r, true)
  end

  -- Returns a set's birth and its members of rank first to last.
  function requests.fetch(field, tag, first, last)
    local set = load(field).sets[tag]
    return set and set.birth or '', set and call('ZRANGE', set.key, first, last) or {}
  end

  -- Returns a set's birth, and the members that are not among its first size.
  -- If fill is '1', it also adds them.
  function requests.offer(field, tag, size, fill, ...)
    local r, members, lacking = load(field), {...}, {}
    local scores = scoresOf(r.sets[tag], members)
    size = number(size)
    for i = 1, #members do lacking[i] = scores[i] and number(scores[i]) < size and '0' or '1' end
    if fill == '1' then
      grow(r, tag, members, scores, math.huge)
      spare(r)
      show(r, true)
    end
    return r.sets[tag] and r.sets[tag].birth or '', {concat(lacking)}
  end

  function requests.floor(least)
    if getFloor() < least then
      floor = least
      call('HSET', hash, 'floor', floor)
    end
    return floor
  end

  function requests.forget(field, ballot, above)
    local r = load(field)
    if r.promised == ballot then
      requests.floor(above)
      erase(r)
    end
    return ''
  end

  -- Lists the latches that have changed since a time, unless there are too many.
  function requests.changes(since, limit)
    if call('ZCOUNT', changedKey, since, '+inf') > number(limit) then return 'many' end
    return '', call('ZRANGEBYSCORE', changedKey, since, '+inf')
  end

  local function finish()
    pcall(callAll, 'ZADD', changedKey, changed) -- only a hint, so a foreign key may not fail the batch
    if #announcements > 0 then try('PUBLISH', prefix .. 'latches', concat(announcements)) end
  end

  return load, finish
end
