-- The requests with which groups look after a node.

local function upkeepRequests()
  local PAGE = '250'
  queues = queues or newQueues()

  function requests.ping() return '' end

  -- Tries every command that the script may need later, so that a missing
  -- grant shows before anything is held.
  function requests.check()
    local key = named('set:')
    for _, command in ipairs({
      {'HGET', hash, ''}, {'HDEL', hash, ''}, {'HSCAN', hash, '0', 'COUNT', '1'}, {'UNLINK', key},
      {'ZADD', key, 'XX', '0', ''}, {'ZREM', key, ''}, {'ZCARD', key}, {'ZMSCORE', key, ''}, {'ZRANGE', key, '0', '0'},
      {'ZCOUNT', key, '0', '0'}, {'ZRANGEBYSCORE', key, '0', '0'}, {'PUBLISH', named('group:'), ''},
    }) do
      local refusal = failed(try(unpack(command)))
      if refusal then error(command[1] .. ': ' .. refusal, 0) end
    end
    return ''
  end

  function requests.info()
    local sections = {}
    for i, section in ipairs({'server', 'memory', 'persistence'}) do
      local text = try('INFO', section)
      sections[i] = failed(text) and '' or text
    end
    return '', sections
  end

  -- Replaces the marker, if it is still the one from which the new one was made.
  function requests.mark(old, new, terms)
    if marker == old then
      call('HSET', hash, 'marker', new, 'terms', terms)
      marker = new
    end
    return ''
  end

  -- Lets one group at a time catch the node up, so that their ballots do not clash.
  function requests.volunteer(term)
    local group, ends = match(call('HGET', hash, 'volunteer') or '', '^(%S+) (%d+)$')
    if group and group ~= sender and number(ends) > now then return '0' end
    call('HSET', hash, 'volunteer', sender .. ' ' .. (now + term))
    return '1'
  end

  function requests.list(kind, cursor)
    local page, names = call('HSCAN', hash, cursor, 'COUNT', PAGE), {}
    for i = 1, #page[2], 2 do
      if sub(page[2][i], 1, 2) == kind then names[#names + 1] = sub(page[2][i], 3) end
    end
    return page[1], names
  end

  -- Goes through one page of the hash. It deletes dead groups and locks, and
  -- lists lapsed latches, which take a ballot. All groups share the cursor, and
  -- rest for half a lease between passes.
  function requests.sweep()
    local cursor, resume = match(call('HGET', hash, 'sweep') or '', '^(%d+) (%d+)$')
    if resume and now < number(resume) then return '0', {} end
    local page, dead, lapsed = call('HSCAN', hash, cursor or '0', 'COUNT', PAGE), {}, {}
    for i = 1, #page[2], 2 do
      local field, text = page[2][i], page[2][i + 1]
      local kind = sub(field, 1, 2)
      if kind == 'g:' then
        local second, kept = match(text, '^%d+ (%d+) (%d+) ')
        if not second or (second + 1) * 1000 + kept <= now then dead[#dead + 1] = field end
      elseif kind == 'l:' then
        local queue = queues.decode(text)
        if queue and #queue == 0 then dead[#dead + 1] = field end
      elseif kind == 'c:' then
        local sound, r = pcall(load, field, text) -- which also notices an evicted set
        if sound and not r.absent and r.ends <= after(0) then lapsed[#lapsed + 1] = sub(field, 3) end
      end
    end
    callAll('HDEL', hash, dead, #dead)
    call('HSET', hash, 'sweep', format('%s %.0f', page[1], page[1] == '0' and now + memory / 2 or 0))
    return page[1], lapsed
  end
end
