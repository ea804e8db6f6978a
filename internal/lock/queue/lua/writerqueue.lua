-- For single.lua: the two usual commands on a lock that has a writer and a queue, which are
-- joining it, and handing off to the next writer. They have the outcome that grant.lua would give.
--
-- This function takes a JOIN's entry, or how the entry of a DROP starts, or both. It returns the
-- statuses, the lock's new text, and what to write and push for the successor, if there is one.
-- If this is not such a case, it returns nothing and has changed nothing.

local batch = require('batch')

return function(incarnation, firstDue, ownSession, ownExpiry, text, joining, leaving)
  local itsIncarnation, id, due, waiters = text:match(go.WRITER_QUEUE_PATTERN, go.MODE_AT)
  local index = KEYS[1]:sub(1, -#go.HASH_KEY - 1) .. go.INDEX_KEY
  waiters = itsIncarnation == incarnation and waiters - (leaving and 1 or 0)
  -- With fewer waiters, a newcomer gets an alarm, or the lock leaves the index.
  local isUsual = waiters and waiters >= (joining and go.ALARMS or 1) and KEYS[2] == index
  local indexIsCurrent = firstDue:find(incarnation, 1, true) == 1
  if not (isUsual and indexIsCurrent) then
    return nil
  end
  local bringsReviewForward = joining and ownExpiry < due + 0
  local indexIsIntact = redis.call('ZMSCORE', index, firstDue:sub(#incarnation + 2))[1]
  if bringsReviewForward or not indexIsIntact then
    return nil
  end

  local front = text:sub(1, go.ENTRY_SIZE)
  local element -- of the successor
  if leaving then
    local low, high = '(' .. id .. go.HOLDER_UNGRANTED, '(' .. id .. go.WAITING .. go.ABOVE_ALL
    element = text:find(leaving, 1, true) == 1 and redis.call('ZRANGE', index, low, high, 'BYLEX', 'LIMIT', '0', '1')[1]
    if not (element and element:find(go.WAITING_WRITER_PATTERN, go.QUEUE_ID_SIZE + 1 + go.MODE_AT)) then
      return nil
    end
    front = element:sub(go.QUEUE_ID_SIZE + 2, -3) .. go.GRANTED .. go.WANTED
    local joinsFirst = joining and joining:sub(1, go.KEY_SIZE) < front:sub(1, go.KEY_SIZE)
    if joinsFirst and joining:sub(go.MODE_AT, go.MODE_AT) == go.WRITE then
      front = joining .. go.GRANTED .. go.WANTED
      text = string.format(go.WRITER_QUEUE_FORMAT, front, incarnation, id, due, waiters + 1)
      return go.WRITE .. go.WANTED .. go.STATUS_NONE, text
    end
  end
  local group = front:sub(go.GROUP_FIRST, go.GROUP_LAST)
  local session = front:sub(go.SESSION_FIRST, go.SESSION_LAST)
  local sessionField = go.SESSION_PREFIX .. group .. session
  local record = redis.call('HGET', batch.hash, sessionField) or ''
  local sessionsIncarnation, expiry, written, deleted = record:match(go.SESSION_PATTERN)
  local isAliveUntilDue = sessionsIncarnation == incarnation and expiry + 0 >= due + 0
  local replyWouldHavePage = leaving and sessionField == ownSession
  if not isAliveUntilDue or replyWouldHavePage then
    return nil
  end

  local statuses = ''
  if joining then
    local lingers, state, told = front:match('^(.)(.)(.)', go.MODE_AT + 1)
    local isAhead = state == go.HELD or front:sub(1, go.KEY_SIZE) < joining:sub(1, go.KEY_SIZE)
    local waiter = id .. go.WAITING .. joining .. go.WAITING .. go.NOT_TOLD
    if not isAhead or told == go.NOT_TOLD or redis.call('ZADD', index, '0', waiter) == 0 then
      return nil
    end
    waiters = waiters + 1
    statuses = go.STATUS_WAITING
    if lingers ~= go.LINGERS then
      statuses = go.STATUS_WAITING .. go.BLOCKER .. front:sub(go.GROUP_FIRST, go.KEY_SIZE)
    end
  end
  text = string.format(go.WRITER_QUEUE_FORMAT, front, incarnation, id, due, waiters)
  if not leaving then
    return statuses, text
  end

  local removed = redis.pcall('ZREM', index, element)
  if removed ~= 1 then -- the index may have the newcomer, and the hash has not counted it
    require('marker').reincarnate()
    error(removed, 0)
  end
  local number = string.format('%d', written + 1)
  local page = go.WRITE .. go.WANTED .. ':' .. front:sub(go.GROUP_LAST + 1, go.KEY_SIZE)
    .. front:sub(go.SESSION_LAST + 2, go.MODE_AT - 1)
  return statuses .. go.STATUS_NONE, text, {
    field = sessionField,
    text = incarnation .. ' ' .. expiry .. ' ' .. number .. ' ' .. deleted,
    pageField = go.PAGE_PREFIX .. group .. session .. number,
    page = page,
    channel = ARGV[go.ARG_CHANNEL_PREFIX] .. go.CHANNEL .. group,
    push = session .. number .. ',' .. page,
  }
end
