-- The requests on latches. Those that are not on a usual path are made on demand.

local function promise(r, ballot)
  if ballot < r.promised then return show(r) end
  r.promised = ballot
  spare(r)
  return save(r)
end

function requests.promise(field, ballot) return promise(load(field), ballot) end

-- Renews the latch. If there is none, and nobody is making one, it promises bid.
function requests.look(field, bid)
  local r = load(field)
  if bid ~= '' and not r.header.round and (r.absent or r.promised == r.accepted) then return promise(r, bid) end
  if r.lapsed then return show(r) end
  renew(r)
  return save(r)
end

-- Renews the latch and adds arrivals. It lists those that are not on the roster.
function requests.arrive(field, round, roster, ...)
  local r, members, strangers = load(field), {...}, nil
  if r.lapsed then return show(r) end
  if roster ~= '-' and roster == r.header.roster then
    local listed, known = scoresOf(r.sets[roster], members), {}
    strangers = {}
    for i = 1, #members do table.insert(listed[i] and known or strangers, members[i]) end
    members = known
  end
  -- During a ballot an arrival would not count, and would make Accept miss.
  -- The roster must match too, as rival creators may propose the same round.
  if r.header.round == round and r.header.roster == roster and r.promised == r.accepted then
    grow(r, round, members, scoresOf(r.sets[round], members), r.header.capacity)
  end
  renew(r)
  return save(r), strangers
end

-- Stores a header, provided that the node has the sets that go with it: the
-- whole roster, and arrivals that have this digest or were filled under this birth.
function requests.accept(field, ballot, header, size, digest, birth)
  local r, new = load(field), readHeader(header)
  local old, arrivals, roster = r.header, r.sets[new.round], r.sets[new.roster]
  local hasArrivals = size == '0' or arrivals and
    (arrivals.size == size + 0 and arrivals.digest == digest + 0 or arrivals.size >= size + 0 and arrivals.birth == birth)
  local hasRoster = not new.round or new.roster == '-' or roster and format('%d-%.0f', roster.size, roster.digest) == new.roster
  if ballot < r.promised or not hasArrivals or not hasRoster then return 'R' .. show(r) end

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
  if old.round ~= new.round then r.ends = NEVER end
  r.promised, r.accepted, r.header = ballot, ballot, new
  if new.round then renew(r) end
  if old.round and old.text ~= header then announce(r) end
  return save(r)
end

local function rareLatchRequests()
  function requests.peek(field) return show(load(field)) end

  -- Returns a set's birth and its members of rank first to last.
  function requests.fetch(field, tag, first, last)
    local set = load(field).sets[tag]
    return set and set.birth or '', set and call('ZRANGE', set.key, first, last) or {}
  end

  -- Returns a set's birth, and a digit for each member: 1 if it is not among the
  -- first size. If fill is '1', it also adds those.
  function requests.offer(field, tag, size, fill, ...)
    local r, members, lacking = load(field), {...}, {}
    local scores = scoresOf(r.sets[tag], members)
    size = number(size)
    for i = 1, #members do lacking[i] = scores[i] and number(scores[i]) < size and '0' or '1' end
    if fill == '1' then
      grow(r, tag, members, scores, math.huge)
      spare(r)
      save(r)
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
    local key = named('changed')
    if call('ZCOUNT', key, since, '+inf') > number(limit) then return 'many' end
    return '', call('ZRANGEBYSCORE', key, since, '+inf')
  end
end
