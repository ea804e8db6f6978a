-- The watchers for which a record has no room: a sorted set of their ids, by when each
-- last asked to watch. A batch notifies a bounded number of them. For the rest it asks a
-- few groups to call relay. Should none do so, the rest learn of the change by their polls.
--
-- Watches only speed things up, so nothing here may fail a call. For a key of another
-- type, redis.pcall returns a table that is empty as a list.

local batch = require('batch')
local keys = require('keys')
local sender = ARGV[go.ARG_SENDER]:sub(go.PREFIX_SIZE + 1)

local overflow = {}

local now = string.format('%.0f', batch.micros)
local room = go.NOTIFICATIONS_PER_BATCH

local function keyName(field)
  return go.WATCHERS_PREFIX .. field:sub(go.PREFIX_SIZE + 1)
end

-- Runs a command on the record's set, if the call has declared that.
local function onSet(record, command, ...)
  local key = keys.ifDeclared(keyName(record.field))
  return key and redis.pcall(command, key, ...) or {}
end

local function removeAll(record, groups)
  if #groups > 0 then
    onSet(record, 'ZREM', unpack(groups))
  end
end

-- Adds the sender. One that is new clears away a few groups that have stopped renewing the latch.
function overflow.add(record)
  local added = onSet(record, 'ZADD', now, sender)
  if added == 1 then
    local silence = math.min(tonumber(record.header.ttl), go.LONGEST_WATCH)
    local cutoff = string.format('%.0f', batch.micros - silence * 1000)
    removeAll(record, onSet(record, 'ZRANGEBYSCORE', '-inf', cutoff, 'LIMIT', '0', go.PRUNE_SIZE))
  end
end

function overflow.remove(record)
  removeAll(record, {sender})
end

function overflow.clear(record)
  onSet(record, 'UNLINK')
end

-- Ends the call unless the set is declared, as keys.need does.
function overflow.need(field)
  keys.need(keyName(field))
end

-- The sender may be about to exit, so some of the groups are asked too: first those that were
-- listening. A Cluster counts only the listeners on this server, so the others may be as good.
local function askToRelay(request, groups)
  local notifications = require('latch.notifications')
  notifications.publish(sender, request)
  local asked = 0
  for _, listening in ipairs({true, false}) do
    for _, group in ipairs(groups) do
      if notifications.listening[group] == listening and asked < go.RELAYS then
        asked = asked + 1
        notifications.publish(group, request)
      end
    end
  end
end

-- Sends a notification to groups that asked no later than upTo, if that is given, and
-- removes them. The newest come first, as they are the likeliest to be alive. It reports
-- whether some may be left.
function overflow.notify(record, notification, upTo)
  -- Rule: watch/notifications-are-paged
  local limit = math.max(room, 1)
  local groups = onSet(record, 'ZRANGE', upTo or '+inf', '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', limit)
  removeAll(record, groups)
  room = room - #groups
  local notifications = require('latch.notifications')
  for _, group in ipairs(groups) do
    notifications.send(group, notification)
  end

  local someMayBeLeft = #groups == limit
  -- Rule: watch/rest-is-relayed
  if someMayBeLeft then
    local request = go.RELAY_PREFIX .. (upTo or now) .. ' ' .. notifications.sizedName(record)
    table.insert(batch.afterCalls, function()
      askToRelay(request, groups)
    end)
  end
  return someMayBeLeft
end

-- A call; see watchers.go.
function overflow.relay(field, upTo)
  local record = require('latch.record').load(field)
  local complete = require('latch.sets').isComplete(record)
  overflow.notify(record, require('latch.notifications').about(record, complete), upTo)
  return ''
end

return overflow
