-- Looks at the contended locks that are due, so that no group has to poll a lock.

local batch = require('batch')
local due = require('lock.due')
local grant = require('lock.grant')
local index = require('lock.index')
local queues = require('lock.queue')

-- Removes dead entries that are in nobody's way: at the front, and from a random page.
local function removeDead(queue)
  while queue.front and not queues.expiry(queue, queue.front) and queue.call.steps < go.MAX_STEPS do
    queues.remove(queue, queue.front)
  end
  local count = queues.indexedCount(queue)
  local skip = count > go.SCAN_SIZE and batch.micros % count or 0
  local dead = 0
  for _, entry in ipairs(queues.range(queue, '', go.ABOVE_ALL, go.SCAN_SIZE, skip)) do
    if not queues.expiry(queue, entry) then
      queues.remove(queue, entry)
      dead = dead + 1
    end
  end
  queue.hasMoreDead = dead > go.SCAN_SIZE / 2
end

local function reviewOne(call, element)
  local field = element:sub(go.DUE_SIZE + go.QUEUE_ID_SIZE + 1)
  if call.storedQueues and call.storedQueues[field] then
    return -- this call has done what it can for it
  end
  local queue = queues.load(call, field, redis.call('HGET', batch.hash, field))
  local isIndexed = queue and queue.due and due.element(queue.due, queue.id, field) == element
  if isIndexed then
    removeDead(queue)
    grant.finish(queue)
  else
    due.move(call, element, nil) -- its field is damaged, or has been deleted
  end
end

return function(call)
  local later = due.element(batch.now + 1, '', '')
  for _, element in ipairs(index.range(call, go.DUE_MARK, later, go.MAX_REVIEWS)) do
    if call.steps < go.MAX_COMMAND_STEPS then
      reviewOne(call, element)
    end
  end
end
