-- For single.lua: the two usual commands on a lock that has a writer and a queue, which are
-- joining it, and handing off to the next writer. They have the outcome that grant.lua would give.
--
-- This function takes a JOIN's entry, or else how the entry of a DROP starts. It returns the
-- status, the lock's new text, and what to write and push for the successor, if there is one.
-- If this is not such a case, it returns nothing and has changed nothing.

local batch = require('batch')

return function(incarnation, firstDue, ownSession, text, joining, leaving)
  local itsIncarnation, id, due, waiters = text:match(go.WRITER_QUEUE_PATTERN, go.MODE_AT)
  local index = KEYS[1]:sub(1, -#go.HASH_KEY - 1) .. go.INDEX_KEY
  -- With few waiters, one gets an alarm, or the lock leaves the index.
  local isUsual = itsIncarnation == incarnation and waiters + 0 >= go.ALARMS and KEYS[2] == index
  local indexIsCurrent = firstDue:find(incarnation, 1, true) == 1
  if not (isUsual and indexIsCurrent and redis.call('ZMSCORE', index, firstDue:sub(#incarnation + 2))[1]) then
    return nil
  end

  local front = text -- the entry that is to have the grant, and perhaps more
  local element
  if not joining then
    local low, high = '(' .. id .. go.HOLDER_UNGRANTED, '(' .. id .. go.WAITING .. go.ABOVE_ALL
    element = text:find(leaving, 1, true) == 1 and redis.call('ZRANGE', index, low, high, 'BYLEX', 'LIMIT', '0', '1')[1]
    front = element and element:sub(go.QUEUE_ID_SIZE + 2)
    if not (front and front:find(go.WAITING_WRITER_PATTERN, go.MODE_AT)) then
      return nil
    end
  end
  local group = front:sub(go.GROUP_FIRST, go.GROUP_LAST)
  local session = front:sub(go.SESSION_FIRST, go.SESSION_LAST)
  local sessionField = go.SESSION_PREFIX .. group .. session
  local record = redis.call('HGET', batch.hash, sessionField) or ''
  local sessionsIncarnation, expiry, written, deleted = record:match(go.SESSION_PATTERN)
  if sessionsIncarnation ~= incarnation or expiry + 0 < due + 0 then -- and no review is due, so it is alive
    return nil
  end

  if joining then
    local lingers, state, told = text:match('^(.)(.)(.)', go.MODE_AT + 1)
    local isAhead = state == go.HELD or text:sub(1, go.KEY_SIZE) < joining
    local waiter = id .. go.WAITING .. joining .. go.WAITING .. go.NOT_TOLD
    if not isAhead or told == go.NOT_TOLD or redis.call('ZADD', index, '0', waiter) == 0 then
      return nil
    end
    local blocker = lingers == go.LINGERS and '' or go.BLOCKER .. text:sub(go.GROUP_FIRST, go.KEY_SIZE)
    return go.STATUS_WAITING .. blocker,
      string.format(go.WRITER_QUEUE_FORMAT, text:sub(1, go.ENTRY_SIZE), incarnation, id, due, waiters + 1)
  elseif sessionField == ownSession then
    return nil -- the reply would have the page
  end

  redis.call('ZREM', index, element)
  local number = string.format('%d', written + 1)
  local page = go.WRITE .. go.WANTED .. ':' .. front:sub(go.GROUP_LAST + 1, go.KEY_SIZE)
    .. front:sub(go.SESSION_LAST + 2, go.MODE_AT - 1)
  front = front:sub(1, go.MODE_AT + 1) .. go.GRANTED .. go.WANTED
  return go.STATUS_NONE, string.format(go.WRITER_QUEUE_FORMAT, front, incarnation, id, due, waiters - 1), {
    field = sessionField,
    text = incarnation .. ' ' .. expiry .. ' ' .. number .. ' ' .. deleted,
    pageField = go.PAGE_PREFIX .. group .. session .. number,
    page = page,
    channel = ARGV[go.ARG_CHANNEL_PREFIX] .. go.CHANNEL .. group,
    push = session .. number .. ',' .. page,
  }
end
