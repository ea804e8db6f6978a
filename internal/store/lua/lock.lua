-- The operations on locks.

local queues -- once something needs them

-- Runs the batch's orders, and returns one status for each. An order is
--
--   <verb><mode><'.' if it is the name's last><term in ms, 8 digits><key>
local function runOrders()
  local statuses, kinds, at = {}, {}, 1
  local writes, written, deletions = {}, 0, {}

  local function nextOrder()
    local kind, key = sub(orders, at, at + 10), sub(orders, at + 11, at + 54)
    local order = kinds[kind]
    if not order then
      order = {verb = sub(kind, 1, 1), mode = sub(kind, 2, 2), last = sub(kind, 3, 3) == '.'}
      if order.verb ~= 'D' then
        order.ends = now + sub(kind, 4)
        order.expiry = format('%.0f', order.ends)
        order.before, order.after = 'g' .. order.mode, ':' .. stamp .. ':' .. order.expiry .. ';'
      end
      kinds[kind] = order
    end
    at = at + 55
    return order, key
  end

  for i = 10, lastField do
    local old, new = stored[i - 7], ''
    local order, key = nextOrder()
    -- A lone entry, coming or going, is the usual case and needs no decoding.
    if order.last and order.verb == 'W' and not old then
      new, statuses[#statuses + 1] = order.before .. key .. order.after, order.mode
    elseif order.last and order.verb == 'D' and (not old or #old < 80 and find(old, key, 3, true)) then
      statuses[#statuses + 1] = '-'
    else
      queues = queues or newQueues()
      new = queues.run(old or '', order, key, nextOrder, statuses)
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

-- The requests that are not orders.
local function lockRequests(requests)
  queues = queues or newQueues()

  local function loadQueue(field)
    local queue, byKey = queues.decode(call('HGET', hash, field) or '')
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
    return queues.encode(queue), identities
  end

  function requests.revoke(field, ...)
    local queue, byKey = loadQueue(field)
    for _, key in ipairs({...}) do queues.revoke(byKey[key]) end
    if #queue > 0 then call('HSET', hash, field, queues.encode(queue)) end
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
