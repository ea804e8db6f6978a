-- Goes before the script on both nodes, and fixes what would differ between two
-- real servers too: the time, INFO, and the order of pairs and of HSCAN. It
-- also publishes each key that the script touches and that is not in KEYS.

local pairs, redis = pairs, redis
do
  local server = redis
  local replid, fraction = table.remove(ARGV), table.remove(ARGV)
  local time = {table.remove(ARGV), fraction}

  -- Orders by hash, because Redis compares other texts by its locale.
  local function sortedKeys(t)
    local keys = {}
    for key in next, t do keys[#keys + 1] = key end
    table.sort(keys, function(a, b) return server.sha1hex(a) < server.sha1hex(b) end)
    return keys
  end

  function pairs(t)
    local keys, i = sortedKeys(t), 0
    return function()
      i = i + 1
      if keys[i] then return keys[i], t[keys[i]] end
    end
  end

  -- Cuts small pages from a whole scan by the node's own HSCAN.
  local function scan(key, from)
    local values, cursor = {}, '0'
    repeat
      local page = server.call('HSCAN', key, cursor, 'COUNT', '20')
      for i = 1, #page[2], 2 do values[page[2][i]] = page[2][i + 1] end
      cursor = page[1]
    until cursor == '0'
    local fields, page, last = sortedKeys(values), {}, from + 12
    for i = from + 1, math.min(last, #fields) do
      page[#page + 1], page[#page + 2] = fields[i], values[fields[i]]
    end
    return {last < #fields and tostring(last) or '0', page}
  end

  local declared = {}
  for _, key in ipairs(KEYS) do declared[key] = true end

  local function checkKeys(command, ...)
    if command == 'TIME' or command == 'INFO' or command == 'PUBLISH' then return end
    local hasManyKeys = command == 'UNLINK' or command == 'DEL' or command == 'EXISTS'
    for _, key in ipairs(hasManyKeys and {...} or {(...)}) do
      if not declared[key] then server.call('PUBLISH', 'undeclared', command .. ' ' .. key) end
    end
  end

  local function controlled(run)
    return function(command, ...)
      local subject = ...
      checkKeys(command, ...)
      if command == 'TIME' then return time end
      if command == 'HSCAN' then return scan(...) end
      local reply = run(command, ...)
      if command ~= 'INFO' then return reply end
      if subject ~= 'replication' then return 'redis_version:0\r\nsection:' .. subject end
      return 'role:' .. string.match(reply, 'role:(%a+)') .. '\r\nmaster_replid:' .. replid .. '\r\n'
    end
  end
  redis = {call = controlled(server.call), pcall = controlled(server.pcall)}
end

