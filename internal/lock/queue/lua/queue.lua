-- How one lock's queue is stored. A lone entry is all that the lock's field has:
--
--   <key>:<session>:<sent at><mode><lingers><state><told>
--
-- With more, the field has the granted entry of the lowest key, if any, and then
--
--   |<incarnation> <id> <due> <grants> <waiters> <tombstones> <told for> <told up to>
--
-- The others are elements of the index, <id><class><entry>, and the three numbers count them.
-- entry.go explains an entry's parts, and readers.lua the last two of the field.

local batch = require('batch')
local index = require('lock.index')
local getSession = require('lock.session')

local COUNTER_OF_CLASS = {
  [go.GRANTED] = 'indexedGrants',
  [go.HOLDER_UNGRANTED] = 'indexedWaiters',
  [go.WAITING] = 'indexedWaiters',
  [go.TOMBSTONE] = 'tombstones',
}

local function newEntry(key, session, sentAt, mode, lingers, state, told)
  return {
    key = key, session = session, sentAt = sentAt, mode = mode, lingers = lingers, state = state, told = told,
    turn = false, -- of a waiter
    element = false, class = false, -- while it is in the index
    hasCommand = false, hasChanged = false, -- in this call
  }
end

local function decodeEntry(text)
  local key, session, sentAt, mode, lingers, state, told = text:match(go.ENTRY_PATTERN)
  if key and #text == go.ENTRY_SIZE and #key == go.KEY_SIZE then
    return newEntry(key, session, sentAt, mode, lingers, state, told)
  end
  return nil
end

local function encodeEntry(e)
  return e.key .. ':' .. e.session .. ':' .. e.sentAt .. e.mode .. e.lingers .. e.state .. e.told
end

local function isGranted(entry)
  return entry.state == go.GRANTED or entry.state == go.HELD
end

local function sessionOf(queue, entry)
  return getSession(queue.call, go.SESSION_PREFIX .. entry.key:sub(go.GROUP_FIRST, go.GROUP_LAST) .. entry.session)
end

-- Tells a live entry's group its status.
local function notify(queue, entry, status)
  require('lock.notifications').add(queue.call, sessionOf(queue, entry), entry.key, entry.sentAt, status)
end

-- Returns when the entry dies unless its session is renewed, or false if it is dead.
local function expiry(queue, entry)
  if entry.state == go.TOMBSTONE then
    local time = entry.sentAt + 0
    return time > batch.now and time
  end
  local session = sessionOf(queue, entry)
  return session and session.expiry
end

-- Returns the queue that is stored as text, or nothing if that is damaged.
local function load(call, field, text)
  local queue = {
    call = call, field = field, text = text,
    -- These are in memory, and not in the index.
    grants = {}, -- by key
    arrivals = {}, -- waiters, in their turn
    front = false, -- the one of grants that is known to be ahead of all indexed ones

    id = false, due = false, indexedGrants = 0, indexedWaiters = 0, tombstones = 0, toldFor = '', toldUpTo = '',
    blocker = false, stuck = false, alarm = false, isUnfinished = false, -- see grant.lua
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
    if not queue.front or not isGranted(queue.front) then
      return nil
    end
  end
  return queue
end

local function indexedCount(queue)
  return queue.indexedGrants + queue.indexedWaiters + queue.tombstones
end

-- Returns the first indexed entries whose class and key are above low and below high.
local function range(queue, low, high, count, skip)
  local entries = index.range(queue.call, queue.id .. low, queue.id .. high, count, skip)
  for i, element in ipairs(entries) do
    local entry = decodeEntry(element:sub(go.QUEUE_ID_SIZE + 2)) or index.lose(queue.call)
    entry.element = element
    entry.class = element:sub(go.QUEUE_ID_SIZE + 1, go.QUEUE_ID_SIZE + 1)
    entries[i] = entry
  end
  return entries
end

local function firstWaiters(queue, count)
  local waiters = range(queue, go.HOLDER_UNGRANTED, go.WAITING .. go.ABOVE_ALL, count)
  return waiters[1] and waiters or index.lose(queue.call)
end

local function findIndexed(queue, class, key)
  local hasAny = queue[COUNTER_OF_CLASS[class]] > 0
  return hasAny and range(queue, class .. key, class .. key .. go.ABOVE_ALL, '1')[1]
end

-- Returns the stored entry that has key, if any.
local function find(queue, key)
  if queue.front and queue.front.key == key then
    return queue.front
  end
  return findIndexed(queue, go.GRANTED, key)
    or findIndexed(queue, go.WAITING, key)
    or findIndexed(queue, go.HOLDER_UNGRANTED, key)
end

local function addToIndex(queue, entry)
  local class = entry.state == go.HELD and go.GRANTED or entry.state
  local counter = COUNTER_OF_CLASS[class]
  queue.id = queue.id or entry.key:sub(go.GROUP_FIRST) -- no other lock can have that entry
  queue[counter] = queue[counter] + index.add(queue.call, queue.id .. class .. encodeEntry(entry))
end

local function insertSorted(list, entry, order)
  local at = #list + 1
  while at > 1 and list[at - 1][order] > entry[order] do
    at = at - 1
  end
  table.insert(list, at, entry)
end

-- Waiters are served by their turns: first those who hold the lock, then by ticket.
local function turnOf(entry)
  local holds = entry.state == go.HELD or entry.state == go.HOLDER_UNGRANTED
  return (holds and go.HOLDER_UNGRANTED or go.WAITING) .. entry.key
end

-- Adds an entry to those in memory.
local function add(queue, entry)
  if isGranted(entry) then
    insertSorted(queue.grants, entry, 'key')
  else
    entry.turn = turnOf(entry)
    insertSorted(queue.arrivals, entry, 'turn')
  end
end

local function removeFromIndex(queue, entry)
  local counter = COUNTER_OF_CLASS[entry.class]
  index.remove(queue.call, entry.element)
  queue[counter] = queue[counter] - 1
  entry.element = false
end

-- Moves the first of the indexed grants into memory, and returns it.
local function pullGrant(queue)
  if queue.indexedGrants == 0 then
    return false
  end
  local entry = range(queue, go.GRANTED, go.GRANTED .. go.ABOVE_ALL, '1')[1] or index.lose(queue.call)
  removeFromIndex(queue, entry)
  add(queue, entry)
  return entry
end

local function remove(queue, entry)
  if entry.element then
    return removeFromIndex(queue, entry)
  end
  local list = isGranted(entry) and queue.grants or queue.arrivals
  local at = 1
  while assert(list[at]) ~= entry do -- a fault of ours must not hang the server
    at = at + 1
  end
  table.remove(list, at)
  -- A conflict is looked for only among the grants in memory.
  -- Rule: queue/conflicts-with-every-grant
  if entry == queue.front then
    queue.front = pullGrant(queue)
  end
end

-- Moves what is in memory to the index, and has the call write the field.
local function store(queue, due)
  for i = 2, #queue.grants do
    addToIndex(queue, queue.grants[i])
  end
  for _, entry in ipairs(queue.arrivals) do
    addToIndex(queue, entry)
  end

  local text = queue.grants[1] and encodeEntry(queue.grants[1]) or ''
  local isIndexed = indexedCount(queue) > 0
  due = isIndexed and due
  if due ~= queue.due then
    local dues = require('lock.due')
    local old = queue.due and dues.element(queue.due, queue.id, queue.field)
    dues.move(queue.call, old, due and dues.element(due, queue.id, queue.field))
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

return {
  newEntry = newEntry, encodeEntry = encodeEntry, isGranted = isGranted, notify = notify, expiry = expiry,
  load = load, indexedCount = indexedCount, range = range, firstWaiters = firstWaiters,
  findIndexed = findIndexed, find = find, addToIndex = addToIndex, turnOf = turnOf, add = add,
  pullGrant = pullGrant, remove = remove, store = store,
}
