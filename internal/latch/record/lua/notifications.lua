-- Tells the groups that watch a latch that it has changed, each in one push after the batch.
--
-- A batch notifies a bounded number. For the rest it asks a few groups to call relay.
-- Should none do so, the rest learn of the change by their polls.

local batch = require('batch')
local watchers = require('latch.watchers')
local channelPrefix = ARGV[go.ARG_CHANNEL_PREFIX] .. go.CHANNEL_PREFIX

local room = go.NOTIFICATIONS_PER_BATCH
local recipients = {} -- in order
local pushes = {} -- by recipient
local relays = {} -- each has a request, and the groups that may be asked

local function publish(group, push)
  local listeners = redis.pcall('PUBLISH', channelPrefix .. group, push)
  return type(listeners) == 'number' and listeners > 0
end

-- The sender may be about to exit, so some of the groups that are listening are asked too.
local function askToRelay(relay, listening)
  publish(watchers.sender, relay.request)
  local asked = 0
  for _, group in ipairs(relay.groups) do
    if listening[group] and asked < go.RELAYS then
      asked = asked + 1
      publish(group, relay.request)
    end
  end
end

batch.afterCalls = batch.afterCalls or {}
table.insert(batch.afterCalls, function()
  local listening = {}
  for _, group in ipairs(recipients) do
    listening[group] = publish(group, table.concat(pushes[group]))
  end
  for _, relay in ipairs(relays) do
    askToRelay(relay, listening)
  end
end)

local parsedMarker, caughtUp -- the marker may change within a batch

-- If a majority that is caught up says that the round is complete, and is settled on
-- one ballot, the waiters need not read. Any other notification makes them read.
local function completeRound(record, complete)
  if complete and parsedMarker ~= batch.marker then
    parsedMarker = batch.marker
    caughtUp = require('marker').isCaughtUp()
  end
  local settled = record.promised == record.accepted
  if complete and settled and caughtUp then
    return record.header.round
  end
  return go.NO_TAG
end

-- Notifies the record's watchers. A relay leaves out those that have read since upTo.
local function notify(record, complete, upTo)
  -- Rule: watch/notifications-are-paged
  local limit = math.max(room, go.NOTIFICATIONS_PER_LATCH)
  local groups = watchers.take(record, upTo or '+inf', limit)
  if #groups == 0 then
    return
  end
  room = room - #groups

  local name = record.field:sub(go.PREFIX_SIZE + 1)
  local sizedName = #name .. ' ' .. name
  local notification = completeRound(record, complete) .. ' ' .. record.accepted .. ' ' .. sizedName
  for _, group in ipairs(groups) do
    if not pushes[group] then
      pushes[group] = {}
      table.insert(recipients, group)
    end
    table.insert(pushes[group], notification)
  end
  -- Rule: watch/rest-is-relayed
  if #groups == limit then
    local cutoff = upTo or string.format('%.0f', batch.micros)
    table.insert(relays, {request = go.RELAY_PREFIX .. cutoff .. ' ' .. sizedName, groups = groups})
  end
end

-- A call; see watchers.go.
local function relay(field, upTo)
  local record = require('latch.record').load(field)
  notify(record, require('latch.sets').isComplete(record), upTo)
  return ''
end

return {notify = notify, relay = relay}
