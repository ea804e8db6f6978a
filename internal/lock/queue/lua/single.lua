-- The batch of a process with one caller, which is the commonest: one heartbeat, and one JOIN or
-- DROP. This takes the arguments of commands.apply, has the same outcome, and leaves to that
-- whatever is unusual. It builds no tables, and so costs a node a third less on a free lock, and
-- half as much on a contended one (the rows lock-1 and hot-* of make bench).

local batch = require('batch')

-- Returns the pages that the session has had, and whether the last is still to be deleted.
-- Returns nothing if it has ended, or if there is more to do about its inbox.
local function readSession(incarnation, heartbeat, text)
  if not text then
    return heartbeat:sub(1, 1) == go.OPEN and 0, false
  end
  local itsIncarnation, expiry, written, deleted = text:match(go.SESSION_PATTERN)
  local isAlive = itsIncarnation == incarnation and expiry + 0 > batch.now
  if isAlive and written + 0 == heartbeat:sub(2 + go.TTL_SIZE) + 0 and written - deleted <= 1 then
    return written, written ~= deleted
  end
  return nil
end

local function apply(sentAt, heartbeat, command, dueField, sessionField, field)
  local texts = redis.call('HMGET', batch.hash, dueField, sessionField, field)
  local firstDue, text = texts[1], texts[3]
  local incarnation = batch.marker:match('%d+', go.SINCE_FIRST)
  local pages, deletesPage = readSession(incarnation, heartbeat, texts[2])
  local dueAt = #incarnation + #go.DUE_MARK + 2
  local reviewIsDue = firstDue and (tonumber(firstDue:sub(dueAt, dueAt + go.DUE_DIGITS - 1)) or 0) <= batch.now

  local key = command:sub(1 + go.RUN_HEADER_SIZE)
  local session = command:sub(1 + go.RUN_SESSION_OFFSET, go.RUN_COUNT_OFFSET)
  local joins = command:sub(1, 1) == go.JOIN
  local entry = joins and key .. ':' .. session .. ':' .. sentAt .. command:sub(2, 3) -- but for its state
  local status, newText, successor
  local isUsual = pages and not reviewIsDue and not batch.full
  if isUsual and joins and not text then
    status = command:sub(2, 2)
    newText = entry .. go.GRANTED .. go.NOT_TOLD
  elseif isUsual and text and #text == go.ENTRY_SIZE then
    status = not joins and text:find(key, 1, true) and go.STATUS_NONE
  elseif isUsual and text and firstDue then
    status, newText, successor = require('lock.writerqueue')(
      incarnation, firstDue, sessionField, text, entry, key .. ':' .. session)
  end
  if not status then
    return require('lock.commands').apply(sentAt, heartbeat, command, dueField, sessionField, field)
  end

  local writes = {field, newText, nil, nil}
  local deletions = {nil, nil, nil}
  if not newText then
    writes[1] = nil
    deletions[1] = field
  end
  if deletesPage then
    deletions[#deletions + 1] = go.PAGE_PREFIX .. sessionField:sub(go.PREFIX_SIZE + 1) .. pages
  end
  if heartbeat:sub(1, 1) == go.CLOSE then
    deletions[#deletions + 1] = sessionField
  else
    writes[#writes + 1] = sessionField
    writes[#writes + 1] = string.format(go.SESSION_FORMAT,
      incarnation, batch.now + heartbeat:sub(2, 1 + go.TTL_SIZE), pages, pages)
  end

  -- This cannot fail half-way: main has just made an HSET, and what HDEL leaves does no harm.
  if successor then
    redis.call('HSET', batch.hash,
      successor.field, successor.text, successor.pageField, successor.page, unpack(writes))
  elseif writes[1] then
    redis.call('HSET', batch.hash, unpack(writes))
  end
  if deletions[1] then
    redis.call('HDEL', batch.hash, unpack(deletions))
  end
  if successor and require('quarantine').isOver() then
    redis.pcall('PUBLISH', successor.channel, successor.push)
  end
  return go.DONE .. go.DONE .. status
end

return {apply = apply}
