-- The lock queues. A name's field holds its entries, of 78 bytes, sorted by key:
--
--   <state><mode><key>:<stamp>:<expiry>;
--
-- The key is the ticket (16 digits), the group (16) and a serial number (12).
-- The stamp (16) is the sender's name for the request that last wrote the entry.
--
--   state   waiting  holding
--           q        p        not granted
--           g        h        granted
--           c                 granted, and told that it is contested
--                    x        granted, but revoked: never renewed again
--
-- A decoded entry has state, mode, ends, and as its body the text from the key on.

-- Returns what follows the key in an entry that this batch writes.
local function tailOf(ends) return format(':%s:%013.0f;', stamp, ends) end

-- A newcomer who is the youngest, and finds a live writer granted at the front,
-- can join without the rest being read. Returns its status if so.
local function statusBehindWriter(text, key)
  local expiry = #text % 78 == 0 and sub(text, -76, -33) < key and match(text, '^[gh]w%x+:%x+:(%d+);')
  if expiry and #expiry == 13 and expiry + 0 > now then
    return format('b%d,', math.min(expiry - now, 1e8)) .. sub(text, 19, 46)
  end
end

-- All this is made on demand, because a batch pays for each closure that it
-- creates, and most batches meet no queue.
local function newQueues()
  local GRANTED = {q = false, p = false, g = true, c = true, h = true, x = true}
  local notices -- what to push, by group

  -- Returns the live entries, or nothing if text is damaged.
  local function decode(text)
    local queue, size = {}, 0
    for at = 1, #text, 78 do
      local state, mode, body, expiry = match(text, '^(.)([rw])(%x+:%x+:(%d+);)', at)
      if GRANTED[state] == nil or #body ~= 76 or #expiry ~= 13 then return end
      local ends = expiry + 0
      if ends > now then
        size = size + 1
        queue[size] = {state = state, mode = mode, ends = ends, body = body}
      end
    end
    return queue
  end

  local function encode(queue)
    local parts, size = {}, 0
    for i = 1, #queue do
      local e = queue[i]
      if e.state then
        parts[size + 1], parts[size + 2], size = e.state .. e.mode, e.body, size + 2
      end
    end
    return concat(parts)
  end

  -- Returns the entry that has key, if any, and where it belongs.
  local function search(queue, key)
    local low, high = 1, #queue
    if high == 0 or queue[high].body < key then return nil, high + 1 end
    while low < high do
      local middle = (low + high - (low + high) % 2) / 2
      if queue[middle].body < key then low = middle + 1 else high = middle end
    end
    return find(queue[low].body, key, 1, true) and queue[low], low
  end

  local function grantOf(e)
    if e.state == 'x' then return 'x' end
    return e.state == 'c' and string.upper(e.mode) or e.mode
  end

  local function notify(e)
    if e.order then return end -- the reply will tell it
    local group = sub(e.body, 17, 32)
    notices = notices or {}
    local list = notices[group] or {}
    notices[group], list[#list + 1] = list, grantOf(e) .. sub(e.body, 33, 61)
  end

  local function push()
    local readyAt = notices and number(match(marker, '^%d+ . %d+ . (%d+)', 44))
    if readyAt and readyAt > 0 and readyAt <= micros then
      for group, list in pairs(notices) do try('PUBLISH', named('group:' .. group), concat(list)) end
    end
    notices = nil
  end

  -- Grants what can be granted, holders first. Returns the earliest expiry.
  local function grant(queue)
    local granted, writing, earliest, last = 0, false, now + 1e8, nil
    for i = 1, #queue do
      local e = queue[i]
      if e.state and e.ends < earliest then earliest = e.ends end
      if GRANTED[e.state] then granted, writing, last = granted + 1, writing or e.mode == 'w', e end
    end
    if granted == 1 and last.state == 'h' and last.order and last.order.verb == 'U' then last.mode, writing = 'w', true end

    local blocked, first, firstWriter
    for pass = 1, 2 do
      local holders = pass == 1
      for i = 1, #queue do
        local e = queue[i]
        local state = e.state
        if state and holders == (state == 'h' or state == 'p' or state == 'x') then
          if GRANTED[state] then
            if blocked and state == 'g' then
              e.state = 'c'
              notify(e)
            end
          elseif blocked or writing or e.mode == 'w' and granted > 0 then
            blocked = true
            if e.order then e.blocker = e.mode == 'w' and first or firstWriter end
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

  -- Applies WAIT, HOLD, UPGRADE or DROP, and returns the entry that remains.
  local function apply(queue, order, key)
    local e, at = search(queue, key)
    if order.verb == 'D' then
      if e then e.state = false end
      return false
    end
    if not e then
      e = {state = 'q', mode = order.mode, ends = order.ends, body = key .. order.tail, order = order}
      if at > #queue then queue[at] = e else table.insert(queue, at, e) end
    elseif e.state == 'x' and order.verb ~= 'W' then
      return e
    else
      e.order = order
      e.ends = math.max(e.ends, order.ends)
      e.body = key .. (e.ends == order.ends and order.tail or tailOf(e.ends))
    end
    if order.verb == 'W' then
      e.state = 'q'
    elseif not GRANTED[e.state] then
      e.state, e.mode = 'p', order.mode
    else
      e.state = 'h'
      if order.mode == 'r' then e.mode = 'r' end
    end
    return e
  end

  local function statusOf(e, earliest)
    if not e then return '-' end
    if GRANTED[e.state] then return grantOf(e) end
    return format(e.blocker and 'b%d,' or 'q%d,', earliest - now) .. (e.blocker and sub(e.blocker.body, 17, 44) or '')
  end

  -- Decodes a queue for its orders, whose statuses start at first.
  local function open(text, first)
    local queue = decode(text) or {damaged = text}
    queue.first = first
    return queue
  end

  -- Grants, turns the entries among statuses into their statuses, and returns the
  -- text to store, if any.
  local function close(queue, statuses, last)
    local earliest = not queue.damaged and grant(queue)
    for i = queue.first, last do statuses[i] = earliest and statusOf(statuses[i], earliest) or '!' end
    local text = queue.damaged or encode(queue)
    return text ~= '' and text
  end

  -- A writer that leaves the front can hand over to a writer right behind it without
  -- the rest being read: nothing else is granted. Returns the new text if so.
  local function handOver(text, key)
    local leaves = #text % 78 == 0 and find(text, '^[gh]w') and sub(text, 3, 46) == key
    local heir = leaves and not find(text, 'p', 1, true) and (decode(sub(text, 79, 156)) or {})[1]
    if heir and heir.state == 'q' and heir.mode == 'w' then
      heir.state = 'g'
      notify(heir)
      return 'g' .. sub(text, 80)
    end
  end

  local function revoke(queue, key)
    local e = search(queue, key)
    if e and GRANTED[e.state] then
      e.state = 'x'
      notify(e)
    end
  end

  return {decode = decode, encode = encode, open = open, apply = apply, close = close,
    handOver = handOver, revoke = revoke, push = push}
end
