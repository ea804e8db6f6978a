-- The sorted set in which all contended locks have their entries. Every score is 0, so
-- that the elements sort as text. Each such lock also has one element
--
--   !<when it is due for a review><its queue's id><its field>
--
-- The first of those is repeated in the hash, as `<incarnation> <element>`. So a call sees for
-- nothing whether a review is due, and with one command whether the set has been evicted.

local batch = require('batch')

local index = {}

-- Ends the call, and with it the node's incarnation.
function index.lose(call)
  call.inconsistent = true
  error(go.LOST, 0)
end

local function open(call)
  local key = require('keys').need(go.INDEX_KEY)
  local incarnation, element = (call.firstDue or ''):match('^(%d+) (.*)$')
  call.index = {key = key}
  if incarnation ~= call.incarnation then
    redis.call('UNLINK', key) -- whatever it has is dead
    call.index.dueChanged = true
  -- Rule: queue/notices-eviction
  elseif not redis.call('ZMSCORE', key, element)[1] then
    index.lose(call)
  end
  return call.index
end

local function command(call, name, ...)
  call.steps = call.steps + 1
  return redis.call(name, (call.index or open(call)).key, ...)
end

-- Returns the first elements that are above low and below high, after skipping some.
function index.range(call, low, high, count, skip)
  return command(call, 'ZRANGE', '(' .. low, '(' .. high, 'BYLEX', 'LIMIT', skip or 0, count)
end

-- Returns 1, or 0 if the element was there already.
function index.add(call, element)
  local added = command(call, 'ZADD', 0, element)
  call.inconsistent = true
  return added
end

function index.remove(call, element)
  command(call, 'ZREM', element)
  call.inconsistent = true
end

function index.dueElement(due, id, field)
  return string.format(go.DUE_FORMAT, due) .. id .. field
end

-- Returns the field of the lock that an element of index.due is about.
function index.fieldOf(dueElement)
  return dueElement:sub(go.DUE_SIZE + go.QUEUE_ID_SIZE + 1)
end

-- Returns the elements of the first few locks that are due.
function index.due(call, count)
  return index.range(call, go.DUE_MARK, string.format(go.DUE_FORMAT, batch.now + 1), count)
end

-- Replaces a lock's element. Either may be absent.
function index.moveDue(call, old, new)
  if old then
    index.remove(call, old)
  end
  if new then
    index.add(call, new)
  end
  call.index.dueChanged = true
end

function index.store(call)
  if not call.index.dueChanged then
    return
  end
  local first = index.range(call, go.DUE_MARK, go.DUE_MARK .. go.ABOVE_ALL, 1)[1]
  call.firstDue = first and call.incarnation .. ' ' .. first
  if first then
    table.insert(call.writes, go.DUE_FIELD)
    table.insert(call.writes, call.firstDue)
  else
    table.insert(call.deletions, go.DUE_FIELD)
  end
end

return index
