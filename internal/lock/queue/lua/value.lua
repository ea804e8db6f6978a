-- Reads a lock without listing its queue, and stores what its writer publishes. A value's field is
--
--   <token><key of the writer's entry><value>
--
-- It counts only while that entry has the grant, so nothing need delete it but the sweep.

local batch = require('batch')
local calls = require('lock.call')
local queues = require('lock.queue')

local function load(call, name)
  local texts = redis.call('HMGET', batch.hash, go.DUE_FIELD, go.QUEUE_PREFIX .. name, go.VALUE_PREFIX .. name)
  call.firstDue = texts[1]
  return queues.load(call, go.QUEUE_PREFIX .. name, texts[2]) or error(go.DAMAGED, 0), texts[3] or ''
end

-- Returns the key of the live entry that is granted as the writer, or an empty text.
local function writerOf(queue)
  local front = queue.front
  local writes = front and front.mode == go.WRITE
  -- Rule: value/ends-with-its-entry
  local isLive = writes and queues.expiry(queue, front)
  return writes and isLive and front.key or ''
end

local function isBusy(call, name)
  local queue = load(call, name)
  if queue.front and queues.expiry(queue, queue.front) then
    return '1'
  end
  local page = queue.id and queues.range(queue, '', go.TOMBSTONE, go.MAX_SEARCH) or {}
  for _, entry in ipairs(page) do
    if queues.expiry(queue, entry) then
      return '1'
    end
  end
  return #page == go.MAX_SEARCH and '1' or '0'
end

local function read(call, name)
  local queue, stored = load(call, name)
  local writer = writerOf(queue)
  local isRevoked = writer ~= '' and queues.findIndexed(queue, go.TOMBSTONE, writer)
  return isRevoked and '' or writer, {stored}
end

local function publish(call, name, text)
  local queue, stored = load(call, name)
  if writerOf(queue) ~= text:sub(go.VALUE_KEY_FIRST, go.VALUE_KEY_LAST) then
    return '0'
  end
  if text ~= stored then
    if batch.full then
      error(go.OUT_OF_MEMORY, 0)
    end
    redis.call('HSET', batch.hash, go.VALUE_PREFIX .. name, text)
  end
  return '1'
end

local function sweep(call, field, text)
  local queueField = go.QUEUE_PREFIX .. field:sub(go.PREFIX_SIZE + 1)
  local queue = queues.load(call, queueField, redis.call('HGET', batch.hash, queueField))
  return not queue or writerOf(queue) ~= text:sub(go.VALUE_KEY_FIRST, go.VALUE_KEY_LAST)
end

return {isBusy = calls.wrap(isBusy), read = calls.wrap(read), publish = calls.wrap(publish), sweep = sweep}
