-- Runs a group's heartbeats and commands. Batch, in batch.go, lays out the arguments and
-- reads the reply.

local batch = require('batch')
local calls = require('lock.call')
local sessions = require('lock.sessions')

-- Returns a status for each command, or for as many of the first as there is time for.
-- Name is where the first lock is among fields, and among their texts.
local function runCommands(call, sentAt, commands, fields, texts, name)
  local statuses = {}
  local writes, deletions = call.writes, call.deletions
  local contended -- the module, once a command needs it
  local lock -- the present one, if it is contended
  local at = 1
  while at < #commands and call.steps < go.MAX_COMMAND_STEPS do
    local kind, mode, lingers, flag, session, count = commands:match(go.RUN_PATTERN, at)
    local isLast = flag == go.LAST_FLAG
    local command -- these as a table, once that is needed
    at = at + go.RUN_HEADER_SIZE

    for _ = 1, count + 0 do
      local key = commands:sub(at, at + go.KEY_SIZE - 1)
      at = at + go.KEY_SIZE

      -- Taking a free lock and freeing it again need no decoding, and are most of the work.
      local text = texts[name]
      local isOnly = isLast and not lock
      if isOnly and kind == go.JOIN and not text then
        statuses[#statuses + 1] = mode
        writes[#writes + 1] = fields[name]
        writes[#writes + 1] = key .. ':' .. session .. ':' .. sentAt .. mode .. lingers .. go.GRANTED .. go.NOT_TOLD
      elseif isOnly and kind == go.DROP and text and #text == go.ENTRY_SIZE and text:find(key, 1, true) then
        statuses[#statuses + 1] = go.STATUS_NONE
        deletions[#deletions + 1] = fields[name]
      else
        contended = contended or require('lock.contended')
        lock = lock or contended.start(call, fields[name], text)
        command = command or {kind = kind, mode = mode, lingers = lingers, session = session, sentAt = sentAt}
        contended.apply(lock, command, key)
        if isLast or call.steps >= go.MAX_COMMAND_STEPS then
          contended.finish(lock, statuses)
          lock = nil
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
  return call.firstDue and (tonumber(call.firstDue:match(go.DUE_PATTERN) or 0) <= batch.now)
end

local function run(call, sentAt, heartbeats, commands, ...)
  local fields = {...}
  local texts = redis.call('HMGET', batch.hash, ...)
  call.firstDue = texts[1]

  local replies = {} -- to the heartbeats
  local acknowledged = {} -- for each, how many pages of its inbox the group has
  local anyExpired = false
  for i = 1, #heartbeats / go.HEARTBEAT_SIZE do
    local kind, ttl, pages = heartbeats:match(go.HEARTBEAT_PATTERN, (i - 1) * go.HEARTBEAT_SIZE + 1)
    local session = sessions.heartbeat(call, fields[1 + i], texts[1 + i], kind, ttl)
    acknowledged[i] = pages + 0
    if session and acknowledged[i] > session.deleted then
      require('lock.inbox').delete(call, session, acknowledged[i])
    end
    local hasExpired = not session and kind ~= go.CLOSE
    replies[i] = hasExpired and go.EXPIRED or go.DONE
    anyExpired = anyExpired or hasExpired
  end

  local statuses = ''
  -- Rule: session/expired-runs-nothing
  if not anyExpired then
    statuses = runCommands(call, sentAt, commands, fields, texts, 2 + #replies)
  end
  if reviewIsDue(call) then
    require('lock.review')(call)
  end
  calls.store(call)

  for i = 1, #replies do
    local session = call.sessions[fields[1 + i]]
    -- Rule: session/reply-has-the-inbox
    if session and session.written > acknowledged[i] then
      replies[i] = require('lock.inbox').read(call, session, acknowledged[i])
    end
  end
  return (reviewIsDue(call) and go.REVIEW_DUE or go.DONE) .. table.concat(replies) .. statuses
end

local function apply(sentAt, heartbeats, commands, ...)
  -- A full node takes commands only along with a release. No key has that letter.
  if batch.full and not commands:find(go.DROP, 1, true) then
    error(go.OUT_OF_MEMORY, 0)
  end
  return (calls.run(run, sentAt, heartbeats, commands, ...))
end

return {apply = apply}
