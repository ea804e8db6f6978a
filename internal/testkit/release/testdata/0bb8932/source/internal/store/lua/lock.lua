-- The requests on locks that are not orders.

local requests = {} -- by name; this file and the next ones fill it

local function lockRequests()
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
