-- Inspects, revokes and sweeps. The calls are documented in admin.go.

local batch = require('batch')
local calls = require('lock.call')
local queues = require('lock.queue')
local getSession = require('lock.session')
local retention = ARGV[go.ARG_RETENTION]

local function load(call, field)
  local texts = redis.call('HMGET', batch.hash, go.DUE_FIELD, field)
  call.firstDue = texts[1]
  return queues.load(call, field, texts[2]) or error(go.DAMAGED, 0)
end

local function identityOf(entry)
  local group = entry.key:sub(go.GROUP_FIRST, go.GROUP_LAST)
  return require('senders').identityOf(redis.call('HGET', batch.hash, go.SENDER_PREFIX .. group) or '')
end

-- Returns the next cursor, and for each live entry of a page `<entry><expiry>;<identity>`.
-- Every page has the front, since a grant may move there from a page that is yet to come.
local function inspect(call, field, cursor, count)
  local queue = load(call, field)
  local page = queue.id and queues.range(queue, cursor, go.ABOVE_ALL, count) or {}
  local last = page[count + 0]
  page[#page + 1] = queue.front or nil
  local live = {}
  for _, entry in ipairs(page) do
    local expiry = queues.expiry(queue, entry)
    if expiry then
      table.insert(live, string.format('%s%.0f;', queues.encodeEntry(entry), expiry) .. identityOf(entry))
    end
  end
  return last and last.class .. last.key .. go.ABOVE_ALL or '', live
end

local function revoke(call, field, extraTime, ...)
  local queue = load(call, field)
  local expiry = string.format(go.TOMBSTONE_EXPIRY_FORMAT, batch.now + retention * go.DRIFT + extraTime)
  for _, key in ipairs({...}) do
    local earlier = queues.findIndexed(queue, go.TOMBSTONE, key)
    if earlier then
      queues.remove(queue, earlier)
    end
    -- A node without the entry could otherwise make up the holder's majority.
    -- Rule: revocation/leaves-a-tombstone
    queues.addToIndex(queue, queues.newEntry(key, go.NO_SESSION, expiry, go.READ, go.IN_USE, go.TOMBSTONE, go.NOT_TOLD))

    local entry = queues.find(queue, key)
    -- Rule: revocation/is-in-the-inbox, revocation/keeps-grant
    if entry and queues.expiry(queue, entry) then
      queues.notify(queue, entry, go.STATUS_REVOKED)
    end
  end
  require('lock.grant').finish(queue)
  calls.store(call)
  return ''
end

-- Reports whether a field is dead. The queues in the index are left to their reviews.
local function sweep(call, field, text)
  local prefix = field:sub(1, go.PREFIX_SIZE)
  if prefix == go.QUEUE_PREFIX then
    local queue = queues.load(call, field, text)
    return queue and not queue.id and not (queue.front and queues.expiry(queue, queue.front))
  elseif prefix == go.VALUE_PREFIX then
    return require('lock.value').sweep(call, field, text)
  elseif field == go.DUE_FIELD then
    call.firstDue = redis.call('HGET', batch.hash, field) -- text may be from before another review
    require('lock.review')(call)
    calls.store(call)
    return false
  end
  return not getSession(call, go.SESSION_PREFIX .. field:sub(go.PREFIX_SIZE + 1, go.SESSION_FIELD_SIZE))
end

return {inspect = calls.wrap(inspect), revoke = calls.wrap(revoke), sweep = calls.wrap(sweep)}
