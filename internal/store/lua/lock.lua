-- The lock queues. A name's field holds its entries, sorted by key:
--
--   <state><mode><key>:<stamp>:<expiry>;
--
-- The key is the ticket (16 digits), the group (16) and a serial number (12).
-- The stamp is the sender's name for the request that last wrote the entry.
--
--   state   waiting  holding
--           q        p        not granted
--           g        h        granted
--           c                 granted, and told that it is contested
--                    x        granted, but revoked: never renewed again

local GRANTED = {g = true, c = true, h = true, x = true}
local HOLDING = {p = true, h = true, x = true}
local notices -- what to push, by group

-- Returns the live entries as a list and by key, or nothing if text is damaged.
local function decodeQueue(text)
  local queue, byKey, size, length = {}, {}, 0, 0
  for state, mode, key, asked, expiry in string.gmatch(text, '([qgcphx])([rw])(%x+):(%x+):(%d+);') do
    if #key ~= 44 or #asked ~= 16 then return end
    length = length + 65 + #expiry
    local ends = number(expiry)
    if ends > now then
      size = size + 1
      local entry = {state = state, mode = mode, key = key, stamp = asked, expiry = expiry, ends = ends}
      queue[size], byKey[key] = entry, entry
    end
  end
  if length == #text then return queue, byKey end
end

local function encodeQueue(queue)
  local parts, size = {}, 0
  for i = 1, #queue do
    local e = queue[i]
    if e.state then
      size = size + 1
      parts[size] = e.state .. e.mode .. e.key .. ':' .. e.stamp .. ':' .. e.expiry .. ';'
    end
  end
  return concat(parts)
end

local function grantOf(e)
  if e.state == 'x' then return 'x' end
  return e.state == 'c' and string.upper(e.mode) or e.mode
end

local function notify(e)
  if e.asking then return end -- the reply will tell it
  local group = sub(e.key, 17, 32)
  notices = notices or {}
  local list = notices[group] or {}
  notices[group], list[#list + 1] = list, grantOf(e) .. sub(e.key, 33) .. e.stamp
end

local function pushNotices()
  local readyAt = notices and number(match(marker, '%d+$'))
  if notices and readyAt > 0 and readyAt <= number(micros) then
    for group, list in pairs(notices) do try('PUBLISH', prefix .. 'group:' .. group, concat(list)) end
  end
end

-- Grants what can be granted, holders first. Returns the earliest expiry.
local function grant(queue)
  local granted, writing, earliest, last = 0, false, math.huge, nil
  for i = 1, #queue do
    local e = queue[i]
    if e.state and e.ends < earliest then earliest = e.ends end
    if GRANTED[e.state] then granted, writing, last = granted + 1, writing or e.mode == 'w', e end
  end
  if granted == 1 and last.upgrading then last.mode, writing = 'w', true end

  local blocked, first, firstWriter
  for pass = 1, 2 do
    local holders = pass == 1 or nil
    for i = 1, #queue do
      local e = queue[i]
      local state = e.state
      if state and HOLDING[state] == holders then
        if GRANTED[state] then
          if blocked and state == 'g' then
            e.state = 'c'
            notify(e)
          end
        elseif blocked or writing or e.mode == 'w' and granted > 0 then
          blocked = true
          if e.asking then e.blocker = e.mode == 'w' and first or firstWriter end
        else
          e.state, granted, writing = holders and 'h' or 'g', granted + 1, e.mode == 'w'
          notify(e)
        end
        first, firstWriter = first or e, firstWriter or e.mode == 'w' and e
      end
    end
  end
  return earliest
end

-- Applies WAIT, HOLD, UPGRADE or DROP, and returns the entry that it concerns.
local function apply(queue, byKey, order, key)
  local e = byKey[key]
  if order.verb == 'D' then
    if e then e.state = false end
    return false
  end
  if not e then
    e = {state = 'q', mode = order.mode, key = key, stamp = stamp, expiry = order.expiry, ends = 0, asking = true}
    local at = #queue
    while at > 0 and key < queue[at].key do queue[at + 1], at = queue[at], at - 1 end
    queue[at + 1] = e
  end
  e.asking = true
  if order.verb == 'W' then
    e.state = 'q'
  elseif e.state == 'x' then
    return e
  elseif not GRANTED[e.state] then
    e.state, e.mode = 'p', order.mode
  else
    e.state, e.upgrading = 'h', order.verb == 'U'
    if order.mode == 'r' then e.mode = 'r' end
  end
  e.stamp = stamp
  if order.ends > e.ends then e.ends, e.expiry = order.ends, order.expiry end
  return e
end

-- Runs the batch's orders, and returns one status for each. An order is
--
--   <verb><mode><'.' if it is the name's last><term in ms, 8 digits><key>
local function runOrders()
  local statuses, count, at = {}, 0, 1
  local writes, written, deletions = {}, 0, {}
  local kinds = {}

  local function nextOrder()
    local kind, key = sub(orders, at, at + 10), sub(orders, at + 11, at + 54)
    local order = kinds[kind]
    if not order then
      local mode, ends = sub(kind, 2, 2), now + sub(kind, 4)
      order = {verb = sub(kind, 1, 1), mode = mode, last = sub(kind, 3, 3) == '.', ends = ends, expiry = tostring(ends)}
      order.before, order.after = 'g' .. mode, ':' .. stamp .. ':' .. order.expiry .. ';'
      kinds[kind] = order
    end
    at, count = at + 55, count + 1
    return order, key
  end

  -- Runs all of a name's orders on one decoding of its queue.
  local function runQueue(text, order, key)
    local first, queue, byKey = count, decodeQueue(text)
    while true do
      statuses[count] = queue and apply(queue, byKey, order, key) or false
      if order.last then break end
      order, key = nextOrder()
    end
    local earliest = queue and grant(queue)
    for i = first, count do
      local e = statuses[i]
      if not e then
        statuses[i] = queue and '-' or '!'
      elseif GRANTED[e.state] then
        statuses[i] = grantOf(e)
      else
        statuses[i] = format('q%d,%s;', earliest - now, e.blocker and sub(e.blocker.key, 17) or '')
      end
    end
    return queue and encodeQueue(queue) or text
  end

  for i = 10, lastField do
    local old, new = stored[i - 7], ''
    local order, key = nextOrder()
    -- A lone entry, coming or going, is the usual case and needs no decoding.
    if order.last and order.verb == 'W' and not old then
      new, statuses[count] = order.before .. key .. order.after, order.mode
    elseif order.last and order.verb == 'D' and (not old or #old < 80 and find(old, key, 3, true)) then
      statuses[count] = '-'
    else
      new = runQueue(old or '', order, key)
    end
    if new ~= '' then
      writes[written + 1], writes[written + 2], written = ARGV[i], new, written + 2
    elseif old then
      deletions[#deletions + 1] = ARGV[i]
    end
  end
  callAll('HDEL', hash, deletions)
  callAll('HSET', hash, writes)
  return concat(statuses)
end

-- The requests that are not orders. Like the others of their kind they are
-- made on demand, because a batch pays for every closure that it creates.
local function lockRequests(requests)
  local function loadQueue(field)
    local queue, byKey = decodeQueue(call('HGET', hash, field) or '')
    if not queue then error('DAMAGED', 0) end
    return queue, byKey
  end

  function requests.inspect(field)
    local queue, identities, seen = loadQueue(field), {}, {}
    for _, e in ipairs(queue) do
      local group = sub(e.key, 17, 32)
      if not seen[group] then
        seen[group] = true
        identities[#identities + 1] = group .. (match(call('HGET', hash, 'g:' .. group) or '', '^%d+ %d+ (.*)') or '')
      end
    end
    return encodeQueue(queue), identities
  end

  function requests.revoke(field, ...)
    local queue, byKey = loadQueue(field)
    for _, key in ipairs({...}) do
      local e = byKey[key]
      if e and GRANTED[e.state] then
        e.state = 'x'
        notify(e)
      end
    end
    if #queue > 0 then call('HSET', hash, field, encodeQueue(queue)) end
    return ''
  end

  -- Raises the token counter, and returns it or the time, whichever is higher.
  function requests.token(least)
    local counter = call('HGET', hash, 'token') or '0'
    if not find(counter, '^%d+$') or #counter > 16 then error('DAMAGED', 0) end
    if number(least) > number(counter) then
      counter = least
      call('HSET', hash, 'token', counter)
    end
    return number(counter) > number(micros) and counter or micros
  end
end
