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

-- All this is made on demand, because a batch pays for each closure that it
-- creates, and most batches meet no queue.
local function newQueues()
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

  -- Runs all of a name's orders on one decoding of its queue. It appends their
  -- statuses, and returns the new queue.
  local function run(text, order, key, nextOrder, statuses)
    local queue, byKey = decodeQueue(text)
    local first, last = #statuses + 1, #statuses
    while true do
      last = last + 1
      statuses[last] = queue and apply(queue, byKey, order, key) or false
      if order.last then break end
      order, key = nextOrder()
    end
    local earliest = queue and grant(queue)
    for i = first, last do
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

  local function revoke(e)
    if e and GRANTED[e.state] then
      e.state = 'x'
      notify(e)
    end
  end

  return {decode = decodeQueue, encode = encodeQueue, run = run, revoke = revoke, push = pushNotices}
end
