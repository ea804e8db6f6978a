-- Runs a group's heartbeats and commands. Batch, in batch.go, lays out the arguments and
-- reads the reply.

local batch = require('batch')
local calls = require('lock.call')

-- Opens, renews or closes one of the sender's sessions, and deletes the pages of its inbox that
-- the sender has. Pages that are too many are left for later. Returns false if it has expired.
local function heartbeat(call, kind, ttl, acknowledged, field, text)
  local session = text and require('lock.session')(call, field, text)
  -- One that has ended is not renewed: its entries may have been removed.
  -- Rule: session/is-not-revived
  if not session and kind == go.OPEN then
    session = {field = field, expiry = 0, written = 0, deleted = 0}
  end

  local deletions = call.deletions
  local lastPage = session and (kind == go.CLOSE and session.written or math.min(acknowledged, session.written))
  while session and session.deleted < lastPage and #deletions < go.MAX_PAGE_DELETIONS do
    session.deleted = session.deleted + 1
    deletions[#deletions + 1] = string.format(go.PAGE_FORMAT, field:sub(go.PREFIX_SIZE + 1), session.deleted)
  end

  if kind == go.CLOSE then
    deletions[#deletions + 1] = field
    session = false
  elseif session then
    session.expiry = batch.now + ttl
    call.writes[#call.writes + 1] = field
    call.writes[#call.writes + 1] = string.format(go.SESSION_FORMAT,
      call.incarnation, session.expiry, session.written, session.deleted)
  end
  call.sessions[field] = session
  return session or kind == go.CLOSE
end

-- Returns a status for each command, or for as many of the first as there is time for.
-- Name is where the first lock is among fields, and among their texts.
local function runCommands(call, sentAt, commands, fields, texts, name)
  local statuses, writes, deletions = {nil, nil, nil, nil}, call.writes, call.deletions
  local lock -- the present one, if its queue has been decoded
  local sub, find = string.sub, string.find
  local at = 1
  while at < #commands and call.steps < go.MAX_COMMAND_STEPS do
    local kind, mode, lingers, flag = commands:match('^(.)(.)(.)(.)', at)
    local session = sub(commands, at + go.RUN_SESSION_OFFSET, at + go.RUN_COUNT_OFFSET - 1)
    local count = sub(commands, at + go.RUN_COUNT_OFFSET, at + go.RUN_HEADER_SIZE - 1)
    local isLast = flag == go.LAST_FLAG
    local isLastJoin = isLast and kind == go.JOIN
    local isLastDrop = isLast and kind == go.DROP
    local tail = isLastJoin and ':' .. session .. ':' .. sentAt .. mode .. lingers .. go.GRANTED .. go.NOT_TOLD
    local written, deleted, answered = #writes, #deletions, #statuses
    at = at + go.RUN_HEADER_SIZE

    for _ = 1, count + 0 do
      local key = sub(commands, at, at + go.KEY_SIZE - 1)
      at = at + go.KEY_SIZE

      -- Taking a free lock and freeing it again need no decoding, which would take ten times as long.
      local text = texts[name]
      if isLastJoin and not text and not lock then
        answered = answered + 1
        statuses[answered] = mode
        writes[written + 1] = fields[name]
        writes[written + 2] = key .. tail
        written = written + 2
      elseif isLastDrop and not lock and text and #text == go.ENTRY_SIZE and find(text, key, 1, true) then
        answered = answered + 1
        statuses[answered] = go.STATUS_NONE
        deleted = deleted + 1
        deletions[deleted] = fields[name]
      else
        local contended = require('lock.contended')
        lock = lock or contended.start(call, fields[name], text)
        contended.apply(lock, {kind = kind, mode = mode, lingers = lingers, session = session, sentAt = sentAt}, key)
        if isLast or call.steps >= go.MAX_COMMAND_STEPS then
          contended.finish(lock, statuses)
          lock = nil
          written, deleted, answered = #writes, #deletions, #statuses
        end
        if call.steps >= go.MAX_COMMAND_STEPS then
          break
        end
      end
      if isLast then
        name = name + 1
      end
    end
  end
  return table.concat(statuses)
end

local function reviewIsDue(call)
  local at = #call.incarnation + #go.DUE_MARK + 2
  return (tonumber(call.firstDue:sub(at, at + go.DUE_DIGITS - 1)) or 0) <= batch.now
end

local function run(call, sentAt, heartbeats, commands, ...)
  local fields = {...}
  local texts = redis.call('HMGET', batch.hash, ...)
  call.firstDue = texts[1]

  local sessionCount = #heartbeats / go.HEARTBEAT_SIZE
  local acknowledged = {nil, nil, nil, nil} -- for each session, how many pages of its inbox the group has
  local allAreAlive = true
  for i = 1, sessionCount do
    local at = (i - 1) * go.HEARTBEAT_SIZE + 1
    local ttl = heartbeats:sub(at + 1, at + go.TTL_SIZE)
    acknowledged[i] = heartbeats:sub(at + go.TTL_SIZE + 1, at + go.HEARTBEAT_SIZE - 1) + 0
    if not heartbeat(call, heartbeats:sub(at, at), ttl, acknowledged[i], fields[1 + i], texts[1 + i]) then
      allAreAlive = false
      acknowledged[i] = false
    end
  end

  local statuses = ''
  -- Rule: session/expired-runs-nothing
  if allAreAlive then
    statuses = runCommands(call, sentAt, commands, fields, texts, 2 + sessionCount)
  end
  local wasDue = call.firstDue and reviewIsDue(call)
  if wasDue then
    require('lock.review')(call)
  end
  calls.store(call)

  local isDue = (wasDue or call.dueHasChanged) and call.firstDue and reviewIsDue(call)
  local reply = isDue and go.REVIEW_DUE or go.DONE
  for i = 1, sessionCount do
    local session = call.sessions[fields[1 + i]]
    -- Rule: session/reply-has-the-inbox
    if session and session.written > acknowledged[i] then
      reply = reply .. require('lock.inbox')(call, session, acknowledged[i])
    else
      reply = reply .. (acknowledged[i] and go.DONE or go.EXPIRED)
    end
  end
  return reply .. statuses
end

local function apply(sentAt, heartbeats, commands, ...)
  -- A full node takes commands only along with a release. No key has that letter.
  if batch.full and not commands:find(go.DROP, 1, true) then
    error(go.OUT_OF_MEMORY, 0)
  end
  return (calls.run(run, sentAt, heartbeats, commands, ...))
end

return {apply = apply}
