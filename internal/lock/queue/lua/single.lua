-- The batch of a process that uses one lock at a time, which is the commonest: one heartbeat, and
-- perhaps a JOIN, a DROP or both. This takes the arguments of commands.apply, has the same outcome, and
-- leaves to that whatever is unusual. It builds few tables and functions, and so costs a node a fifth
-- less on a free lock, and half as much on a contended one (the rows lock-1 and hot-* of make bench).
-- TestShortcutsHaveTheOutcomeOfTheGeneralPath compares the two.

local batch = require('batch')

-- Returns the session's reply, how many pages it has had, how many of those are deleted, and how many
-- are to be. Returns nothing if it has ended, or if there is much to do about its inbox.
local function readSession(incarnation, heartbeat, field, text)
  local kind = heartbeat:sub(1, 1)
  if not text then
    return kind == go.OPEN and go.DONE, 0, 0, 0
  end
  local itsIncarnation, expiry, written, deleted = text:match(go.SESSION_PATTERN)
  if itsIncarnation ~= incarnation or expiry + 0 <= batch.now then
    return nil
  end
  written, deleted = written + 0, deleted + 0
  local acknowledged = kind == go.CLOSE and written or heartbeat:sub(2 + go.TTL_SIZE) + 0
  if acknowledged < deleted or acknowledged > deleted + 2 then
    return nil
  elseif acknowledged == written then
    return go.DONE, written, deleted, acknowledged
  end
  -- A caller who enters on the pushes of the other nodes is often here before this one's has reached it.
  local page = written == acknowledged + 1
    and redis.call('HGET', batch.hash, string.format(go.PAGE_FORMAT, field:sub(go.PREFIX_SIZE + 1), written))
  return page and go.PAGES .. '1,' .. page .. ';' .. go.NO_MORE_PAGES, written, deleted, acknowledged
end

local function apply(sentAt, heartbeat, command, dueField, sessionField, field)
  local texts = redis.call('HMGET', batch.hash, dueField, sessionField, field or dueField)
  local firstDue, text = texts[1], texts[3]
  local incarnation = batch.marker:match('%d+', go.SINCE_FIRST)
  local sessionReply, written, deleted, acknowledged = readSession(incarnation, heartbeat, sessionField, texts[2])
  local dueAt = #incarnation + #go.DUE_MARK + 2
  local reviewIsDue = firstDue and (tonumber(firstDue:sub(dueAt, dueAt + go.DUE_DIGITS - 1)) or 0) <= batch.now
  local isUsual = sessionReply and not reviewIsDue and not batch.full

  local joining -- its entry, but for the state
  local leaving -- its key and session
  if command:sub(1, 1) == go.JOIN then
    joining = command:sub(1 + go.RUN_HEADER_SIZE, go.RUN_SIZE) .. ':'
      .. command:sub(1 + go.RUN_SESSION_OFFSET, go.RUN_COUNT_OFFSET) .. ':' .. sentAt .. command:sub(2, 3)
  end
  if #command > (joining and go.RUN_SIZE or 0) then
    leaving = command:sub(-go.KEY_SIZE) .. ':'
      .. command:sub(go.RUN_SESSION_OFFSET - go.RUN_SIZE, go.RUN_COUNT_OFFSET - go.RUN_SIZE - 1)
  end

  local expiry = batch.now + heartbeat:sub(2, 1 + go.TTL_SIZE) -- of the session, once it is renewed
  local status, newText, successor
  if not field then
    status = isUsual and ''
  elseif isUsual and not text and not leaving then
    status = command:sub(2, 2)
    newText = joining .. go.GRANTED .. go.NOT_TOLD
  elseif isUsual and text and #text == go.ENTRY_SIZE then
    status = not joining and text:find(leaving, 1, true) and go.STATUS_NONE
  elseif isUsual and text and firstDue then
    status, newText, successor = require('lock.writerqueue')(
      incarnation, firstDue, sessionField, expiry, text, joining, leaving)
  end
  if not status then
    return require('lock.commands').apply(sentAt, heartbeat, command, dueField, sessionField, unpack({field}))
  end

  local writes = {field, newText, nil, nil}
  local deletions = {nil, nil, nil}
  if not newText then
    writes[1] = nil
    deletions[1] = field
  end
  for page = deleted + 1, acknowledged do
    deletions[#deletions + 1] = string.format(go.PAGE_FORMAT, sessionField:sub(go.PREFIX_SIZE + 1), page)
  end
  if heartbeat:sub(1, 1) == go.CLOSE then
    deletions[#deletions + 1] = sessionField
  else
    writes[#writes + 1] = sessionField
    writes[#writes + 1] = string.format(go.SESSION_FORMAT, incarnation, expiry, written, acknowledged)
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
  return go.DONE .. sessionReply .. status
end

return {apply = apply}
