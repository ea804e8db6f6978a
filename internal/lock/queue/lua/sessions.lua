-- A session keeps alive the entries that one group has made with one ttl. Its field is
--
--   <incarnation> <expiry> <pages written> <pages deleted>
--
-- The pages are those of its inbox. An entry is dead once its session has ended, and not before.

local batch = require('batch')

-- Returns nothing for a session that has ended.
local function decode(call, field, text)
  local incarnation, expiry, written, deleted = text:match('^(%d+) (%d+) (%d+) (%d+)$')
  if not incarnation then -- its entries may be alive, and nobody can tell
    redis.call('HDEL', batch.hash, field)
    call.inconsistent = true
    error(go.LOST, 0)
  end
  expiry = expiry + 0
  -- Rule: session/ends-with-its-incarnation
  local isCurrent = incarnation == call.incarnation
  -- Rule: session/expires
  if isCurrent and expiry > batch.now then
    return {field = field, expiry = expiry, written = written + 0, deleted = deleted + 0}
  end
  return nil
end

-- Returns the session that has field, or false if it has ended.
local function get(call, field)
  local session = call.sessions[field]
  if session == nil then
    call.steps = call.steps + 1
    local text = redis.call('HGET', batch.hash, field)
    session = text and decode(call, field, text) or false
    call.sessions[field] = session
  end
  return session
end

-- Has store write the session.
local function change(call, session)
  if not session.isChanged then
    session.isChanged = true
    call.changedSessions[#call.changedSessions + 1] = session
  end
end

-- Opens, renews or closes the sender's session, which is stored as text. Returns as get does.
local function heartbeat(call, field, text, kind, ttl)
  local session = text and decode(call, field, text)
  if kind == go.CLOSE then
    if session and session.written > session.deleted then
      require('lock.inbox').delete(call, session, session.written)
    end
    call.deletions[#call.deletions + 1] = field
    call.sessions[field] = false
    return false
  end
  -- One that has ended is not renewed: its entries may have been removed.
  -- Rule: session/is-not-revived
  if not session and kind == go.OPEN then
    session = {field = field, written = 0, deleted = 0}
  end
  if session then
    session.expiry = batch.now + ttl
    change(call, session)
  end
  call.sessions[field] = session or false
  return session or false
end

local function store(call)
  local writes = call.writes
  for _, session in ipairs(call.changedSessions) do
    if session.notifications then
      require('lock.inbox').addPage(call, session)
    end
    writes[#writes + 1] = session.field
    writes[#writes + 1] = string.format('%s %.0f %d %d',
      call.incarnation, session.expiry, session.written, session.deleted)
  end
end

return {get = get, change = change, heartbeat = heartbeat, store = store}
