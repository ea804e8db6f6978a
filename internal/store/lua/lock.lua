-- The lock orders. Each gets one status, and is
--
--   <verb><mode><'.' if it is the name's last><term in ms, 8 digits><key>

local queues -- once something needs them
local statuses = {}

if lastField > 9 then
  local kinds, at, count = {}, 1, 0
  local writes, written, deletions, deleted = {}, 0, {}, 0

  local function nextOrder()
    local kind, key = sub(orders, at, at + 10), sub(orders, at + 11, at + 54)
    local order = kinds[kind]
    if not order then
      local verb, mode, last = match(kind, '(.)(.)(.)')
      local ends = verb ~= 'D' and now + sub(kind, 4)
      order = {verb = verb, mode = mode, last = last == '.', ends = ends, tail = ends and tailOf(ends)}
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
      count = count + 1
      new, statuses[count] = 'g' .. order.mode .. key .. order.tail, order.mode
    elseif order.last and order.verb == 'D' and (not old or #old == 78 and find(old, key, 3, true)) then
      count = count + 1
      statuses[count] = '-'
    else
      queues = queues or newQueues()
      new, count = queues.run(old or '', order, key, nextOrder, statuses, count)
    end
    if new ~= '' then
      writes[written + 1], writes[written + 2], written = ARGV[i], new, written + 2
    elseif old then
      deletions[deleted + 1], deleted = ARGV[i], deleted + 1
    end
  end
  callAll('HDEL', hash, deletions, deleted)
  callAll('HSET', hash, writes, written)
  if queues then queues.push() end
end

-- Most batches end here, before they pay for the closures of the requests.
if #ARGV == lastField then return reply('ok', concat(statuses)) end

-- The requests on locks that are not orders.
local function lockRequests(requests)
  queues = queues or newQueues()

  local function loadQueue(field) return queues.decode(call('HGET', hash, field) or '') or error('DAMAGED', 0) end

  function requests.inspect(field)
    local queue, identities, seen = loadQueue(field), {}, {}
    for _, e in ipairs(queue) do
      local group = sub(e.body, 17, 32)
      if not seen[group] then
        seen[group] = true
        identities[#identities + 1] = group .. (match(call('HGET', hash, 'g:' .. group) or '', '^%d+ %d+ %d+ (.*)') or '')
      end
    end
    return queues.encode(queue), identities
  end

  function requests.revoke(field, ...)
    local queue = loadQueue(field)
    for _, key in ipairs({...}) do queues.revoke(queue, key) end
    if #queue > 0 then call('HSET', hash, field, queues.encode(queue)) end
    queues.push()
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
    return number(counter) > micros and counter or format('%.0f', micros)
  end
end
