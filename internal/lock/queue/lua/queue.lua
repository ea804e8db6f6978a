-- How one lock's queue is stored. A lone entry is all that the lock's field has:
--
--   <key>:<session>:<sent at><mode><lingers><state><told>
--
-- With more, the field has the granted entry of the lowest key, if any, and then
--
--   |<incarnation> <id> <due> <grants> <waiters> <tombstones> <told for> <told up to>
--
-- The others are elements of the index, <id><class><entry>, and the three numbers count them.
-- entry.go explains an entry's parts, and grant.lua the last two of the field.

local batch = require('batch')
local index = require('lock.index')
local sessions = require('lock.sessions')

local queues = {}

local COUNTER_OF_CLASS = {
  [go.GRANTED] = 'indexedGrants',
  [go.HOLDER_UNGRANTED] = 'indexedWaiters',
  [go.WAITING] = 'indexedWaiters',
  [go.TOMBSTONE] = 'tombstones',
}

function queues.newEntry(key, session, sentAt, mode, lingers, state, told)
  local sessionField = go.SESSION_PREFIX .. key:sub(go.GROUP_FIRST, go.GROUP_LAST) .. session
  return {
    key = key, session = session, sessionField = sessionField, sentAt = sentAt,
    mode = mode, lingers = lingers, state = state, told = told,
  }
end

local function decodeEntry(text)
  local key, session, sentAt, mode, lingers, state, told = text:match(go.ENTRY_PATTERN)
  if key and #text == go.ENTRY_SIZE and #key == go.KEY_SIZE then
    return queues.newEntry(key, session, sentAt, mode, lingers, state, told)
  end
  return nil
end

function queues.encodeEntry(e)
  return e.key .. ':' .. e.session .. ':' .. e.sentAt .. e.mode .. e.lingers .. e.state .. e.told
end

function queues.isGranted(entry)
  return entry.state == go.GRANTED or entry.state == go.HELD
end

-- Returns when the entry dies unless its session is renewed, or false if it is dead.
function queues.expiry(queue, entry)
  if entry.state == go.TOMBSTONE then
    local expiry = entry.sentAt + 0
    return expiry > batch.now and expiry
  end
  local session = sessions.get(queue.call, entry.sessionField)
  return session and session.expiry
end

-- Returns the queue that is stored as text, or nothing if that is damaged.
function queues.load(call, field, text)
  local queue = {
    call = call, field = field, text = text,
    -- These are in memory, and not in the index.
    grants = {}, -- by key
    arrivals = {}, -- waiters, in their turn
    front = false, -- the one of grants that is known to be ahead of all indexed ones

    id = false, due = false, indexedGrants = 0, indexedWaiters = 0, tombstones = 0, toldFor = '', toldUpTo = '',
  }
  if not text then
    return queue
  end
  local frontText = text
  if text:find('|', 1, true) then
    local front, incarnation, id, due, grants, waiters, tombstones, toldFor, toldUpTo = text:match(go.HEADER_PATTERN)
    if not front then
      return nil
    elseif incarnation ~= call.incarnation then
      return queue -- all its entries are dead
    end
    frontText = front ~= '' and front
    queue.id = id
    queue.due = due + 0
    queue.indexedGrants = grants + 0
    queue.indexedWaiters = waiters + 0
    queue.tombstones = tombstones + 0
    queue.toldFor = toldFor
    queue.toldUpTo = toldUpTo
  end
  if frontText then
    queue.front = decodeEntry(frontText)
    queue.grants[1] = queue.front
    if not queue.front or not queues.isGranted(queue.front) then
      return nil
    end
  end
  return queue
end

function queues.indexedCount(queue)
  return queue.indexedGrants + queue.indexedWaiters + queue.tombstones
end

-- Returns the first indexed entries whose class and key are above low and below high.
function queues.range(queue, low, high, count, skip)
  local entries = index.range(queue.call, queue.id .. low, queue.id .. high, count, skip)
  for i, element in ipairs(entries) do
    local entry = decodeEntry(element:sub(go.QUEUE_ID_SIZE + 2)) or index.lose(queue.call)
    entry.element = element
    entry.class = element:sub(go.QUEUE_ID_SIZE + 1, go.QUEUE_ID_SIZE + 1)
    entries[i] = entry
  end
  return entries
end

function queues.firstWaiters(queue, count)
  local waiters = queues.range(queue, go.HOLDER_UNGRANTED, go.WAITING .. go.ABOVE_ALL, count)
  return waiters[1] and waiters or index.lose(queue.call)
end

function queues.findIndexed(queue, class, key)
  local hasAny = queue[COUNTER_OF_CLASS[class]] > 0
  return hasAny and queues.range(queue, class .. key, class .. key .. go.ABOVE_ALL, 1)[1]
end

-- Returns the stored entry that has key, if any.
function queues.find(queue, key)
  if queue.front and queue.front.key == key then
    return queue.front
  end
  return queues.findIndexed(queue, go.GRANTED, key)
    or queues.findIndexed(queue, go.WAITING, key)
    or queues.findIndexed(queue, go.HOLDER_UNGRANTED, key)
end

function queues.addToIndex(queue, entry)
  local class = entry.state == go.HELD and go.GRANTED or entry.state
  local counter = COUNTER_OF_CLASS[class]
  queue.id = queue.id or entry.key:sub(go.GROUP_FIRST) -- no other lock can have that entry
  queue[counter] = queue[counter] + index.add(queue.call, queue.id .. class .. queues.encodeEntry(entry))
end

local function insertSorted(list, entry, order)
  local at = #list + 1
  while at > 1 and list[at - 1][order] > entry[order] do
    at = at - 1
  end
  table.insert(list, at, entry)
end

-- Waiters are served by their turns: first those who hold the lock, then by ticket.
function queues.turnOf(entry)
  local holds = entry.state == go.HELD or entry.state == go.HOLDER_UNGRANTED
  return (holds and go.HOLDER_UNGRANTED or go.WAITING) .. entry.key
end

-- Adds an entry to those in memory.
function queues.add(queue, entry)
  if queues.isGranted(entry) then
    insertSorted(queue.grants, entry, 'key')
  else
    entry.turn = queues.turnOf(entry)
    insertSorted(queue.arrivals, entry, 'turn')
  end
end

local function removeFromIndex(queue, entry)
  local counter = COUNTER_OF_CLASS[entry.class]
  index.remove(queue.call, entry.element)
  queue[counter] = queue[counter] - 1
  entry.element = nil
end

-- Moves the first of the indexed grants into memory, and returns it.
function queues.pullGrant(queue)
  if queue.indexedGrants == 0 then
    return false
  end
  local entry = queues.range(queue, go.GRANTED, go.GRANTED .. go.ABOVE_ALL, 1)[1] or index.lose(queue.call)
  removeFromIndex(queue, entry)
  queues.add(queue, entry)
  return entry
end

function queues.remove(queue, entry)
  if entry.element then
    return removeFromIndex(queue, entry)
  end
  local list = queues.isGranted(entry) and queue.grants or queue.arrivals
  local at = 1
  while list[at] ~= entry do
    at = at + 1
  end
  table.remove(list, at)
  -- A conflict is looked for only among the grants in memory.
  -- Rule: queue/conflicts-with-every-grant
  if entry == queue.front then
    queue.front = queues.pullGrant(queue)
  end
end

-- Moves what is in memory to the index, and has the call write the field.
function queues.store(queue, due)
  for i = 2, #queue.grants do
    queues.addToIndex(queue, queue.grants[i])
  end
  for _, entry in ipairs(queue.arrivals) do
    queues.addToIndex(queue, entry)
  end

  local text = queue.grants[1] and queues.encodeEntry(queue.grants[1]) or ''
  local isIndexed = queues.indexedCount(queue) > 0
  due = isIndexed and due
  if due ~= queue.due then
    local old = queue.due and index.dueElement(queue.due, queue.id, queue.field)
    index.moveDue(queue.call, old, due and index.dueElement(due, queue.id, queue.field))
  end
  if isIndexed then
    text = string.format('%s|%s %s %.0f %d %d %d %s %s', text, queue.call.incarnation, queue.id, due,
      queue.indexedGrants, queue.indexedWaiters, queue.tombstones, queue.toldFor, queue.toldUpTo)
  end

  local call = queue.call
  if text == '' then
    table.insert(call.deletions, queue.field)
  elseif text ~= queue.text then
    table.insert(call.writes, queue.field)
    table.insert(call.writes, text)
  end
  call.storedQueues = call.storedQueues or {}
  call.storedQueues[queue.field] = true
end

return queues
