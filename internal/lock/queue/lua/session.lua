-- A session keeps alive the entries that one group has made with one ttl. Its field is
--
--   <incarnation> <expiry> <pages written> <pages deleted>
--
-- The pages are those of its inbox. An entry is dead once its session has ended, and not before.
--
-- This function returns the session that has field, or false if it has ended. If the caller
-- has read the field, text is what it has found, or false.

local batch = require('batch')

return function(call, field, text)
  local session = call.sessions[field]
  if session ~= nil then
    return session
  elseif text == nil then
    call.steps = call.steps + 1
    text = redis.call('HGET', batch.hash, field)
  end

  session = false
  if text then
    local incarnation, expiry, written, deleted = text:match(go.SESSION_PATTERN)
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
      session = {field = field, expiry = expiry, written = written + 0, deleted = deleted + 0}
    end
  end
  call.sessions[field] = session
  return session
end
