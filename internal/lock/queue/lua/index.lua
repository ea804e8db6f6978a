-- The sorted set in which all contended locks have their entries. Every score is 0, so
-- that the elements sort as text. The hash repeats one of them (see due.lua), so that one
-- command shows whether the set has been evicted.

-- Ends the call, and with it the node's incarnation.
local function lose(call)
  call.inconsistent = true
  error(go.LOST, 0)
end

-- Returns the key, for one command.
local function use(call)
  call.steps = call.steps + 1
  if call.indexKey then
    return call.indexKey
  end
  local key = KEYS[1]:sub(1, -#go.HASH_KEY - 1) .. go.INDEX_KEY
  call.indexKey = KEYS[2] == key and key or require('keys').need(go.INDEX_KEY)
  local incarnation = call.incarnation .. ' '
  if not call.firstDue or call.firstDue:sub(1, #incarnation) ~= incarnation then
    redis.call('UNLINK', key) -- whatever it has is dead
    call.dueHasChanged = true
  -- Rule: queue/notices-eviction
  elseif not redis.call('ZMSCORE', key, call.firstDue:sub(#incarnation + 1))[1] then
    lose(call)
  end
  return key
end

-- Returns the first elements that are above low and below high, after skipping some.
local function range(call, low, high, count, skip)
  return redis.call('ZRANGE', use(call), '(' .. low, '(' .. high, 'BYLEX', 'LIMIT', skip or '0', count)
end

-- Returns 1, or 0 if the element was there already.
local function add(call, element)
  local added = redis.call('ZADD', use(call), '0', element)
  call.inconsistent = true
  return added
end

local function remove(call, element)
  redis.call('ZREM', use(call), element)
  call.inconsistent = true
end

return {lose = lose, range = range, add = add, remove = remove}
