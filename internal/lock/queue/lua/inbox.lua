-- A session's inbox has what has happened to its entries, other than by their own commands.
-- Each call adds one page, a field of the hash, and pushes it too. The pages are numbered, and
-- stay until the group has acknowledged them, so a push that is lost is only late.

local batch = require('batch')
local sessions = require('lock.sessions')
local channelPrefix = ARGV[go.ARG_CHANNEL_PREFIX]

local inbox = {}

local function pageField(session, number)
  return go.PAGE_PREFIX .. session.field:sub(go.PREFIX_SIZE + 1) .. number
end

-- Tells a live entry's group its status.
function inbox.notify(call, entry, status)
  local session = sessions.get(call, entry.sessionField)
  session.notifications = session.notifications or {}
  table.insert(session.notifications, status .. ':' .. entry.key:sub(-go.SERIAL_SIZE) .. entry.sentAt)
  sessions.change(call, session)
  call.steps = call.steps + go.NOTIFICATION_STEPS
end

function inbox.addPage(call, session)
  local page = table.concat(session.notifications)
  session.written = session.written + 1
  table.insert(call.writes, pageField(session, session.written))
  table.insert(call.writes, page)

  local group = session.field:sub(go.PREFIX_SIZE + 1, -go.SERIAL_SIZE - 1)
  call.pushes = call.pushes or {}
  table.insert(call.pushes, channelPrefix .. go.CHANNEL .. group)
  table.insert(call.pushes, session.field:sub(-go.SERIAL_SIZE) .. session.written .. ',' .. page)
end

function inbox.push(call)
  -- A push does not show the marker, so the group could take it for an earlier incarnation's.
  -- Rule: quarantine/no-push
  if not require('marker').isOutOfQuarantine() then
    return
  end
  for i = 1, #call.pushes, 2 do
    redis.pcall('PUBLISH', call.pushes[i], call.pushes[i + 1])
  end
end

-- Deletes the pages up to last. Any that are too many are left to a later call, or to the sweep.
function inbox.delete(call, session, last)
  last = math.min(last, session.written)
  while session.deleted < last and #call.deletions < go.MAX_PAGE_DELETIONS do
    session.deleted = session.deleted + 1
    table.insert(call.deletions, pageField(session, session.deleted))
  end
end

-- Returns, for a reply, the stored pages that follow those which are acknowledged.
function inbox.read(call, session, acknowledged)
  local pages = {}
  local size = 0
  local number = acknowledged
  while number < session.written and #pages < go.MAX_PAGES and size < go.MAX_PAGES_SIZE do
    number = number + 1
    local page = redis.call('HGET', batch.hash, pageField(session, number))
    if not page then
      call.inconsistent = true
      error(go.LOST, 0)
    end
    table.insert(pages, page)
    size = size + #page
  end
  local ending = number < session.written and go.MORE_PAGES or go.NO_MORE_PAGES
  return go.PAGES .. #pages .. ',' .. table.concat(pages, ';') .. ';' .. ending
end

return inbox
