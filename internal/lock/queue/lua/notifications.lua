-- A session's inbox has what has happened to its entries, other than by their own commands.
-- Each call adds one page, a field of the hash, and pushes it too. The pages are numbered, and
-- stay until the group has acknowledged them, so a push that is lost is only late.

-- Tells the group of a live session the status of an entry.
local function add(call, session, key, sentAt, status)
  local notification = status .. ':' .. key:sub(-go.SERIAL_SIZE) .. sentAt
  call.notified = call.notified or {}
  call.notified[session.field] = (call.notified[session.field] or '') .. notification
  call.steps = call.steps + go.NOTIFICATION_STEPS
end

local function store(call)
  local writes = call.writes
  for field, page in pairs(call.notified) do
    local session = call.sessions[field]
    session.written = session.written + 1
    writes[#writes + 1] = string.format(go.PAGE_FORMAT, field:sub(go.PREFIX_SIZE + 1), session.written)
    writes[#writes + 1] = page
    writes[#writes + 1] = field -- this replaces what a heartbeat has written
    writes[#writes + 1] = string.format(go.SESSION_FORMAT,
      call.incarnation, session.expiry, session.written, session.deleted)
  end
end

local function push(call)
  -- A push does not show the marker, so the group could take it for an earlier incarnation's.
  -- Rule: quarantine/no-push
  if not require('quarantine').isOver() then
    return
  end
  for field, page in pairs(call.notified) do
    local session = call.sessions[field]
    local group = field:sub(go.PREFIX_SIZE + 1, -go.SERIAL_SIZE - 1)
    local message = string.format('%s%d,%s', field:sub(-go.SERIAL_SIZE), session.written, page)
    redis.pcall('PUBLISH', ARGV[go.ARG_CHANNEL_PREFIX] .. go.CHANNEL .. group, message)
  end
end

return {add = add, store = store, push = push}
