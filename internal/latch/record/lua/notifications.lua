-- Tells the groups that watch a latch that it has changed, each in one push after the batch.

local batch = require('batch')
local channelPrefix = ARGV[go.ARG_CHANNEL_PREFIX] .. go.CHANNEL_PREFIX

local recipients = {} -- in order
local pushes = {} -- by recipient
local listening = {} -- by recipient, once it has been pushed to

local function publish(group, push)
  local listeners = redis.pcall('PUBLISH', channelPrefix .. group, push)
  return type(listeners) == 'number' and listeners > 0
end

batch.afterCalls = batch.afterCalls or {}
table.insert(batch.afterCalls, function()
  for _, group in ipairs(recipients) do
    listening[group] = publish(group, table.concat(pushes[group]))
  end
end)

local function send(group, notification)
  if pushes[group] then
    table.insert(pushes[group], notification)
  else
    pushes[group] = {notification}
    table.insert(recipients, group)
  end
end

local function sizedName(record)
  local name = record.field:sub(go.PREFIX_SIZE + 1)
  return string.format('%d ', #name) .. name
end

local parsedMarker, caughtUp -- the marker may change within a batch

-- If a majority that is caught up says that the round is complete, and is settled on
-- one ballot, the waiters need not read. Any other notification makes them read.
local function about(record, complete)
  if complete and parsedMarker ~= batch.marker then
    parsedMarker = batch.marker
    caughtUp = require('marker').isCaughtUp()
  end
  local settled = record.promised == record.accepted
  local round = go.NO_TAG
  if complete and settled and caughtUp then
    round = record.header.round
  end
  return round .. ' ' .. record.accepted .. ' ' .. sizedName(record)
end

-- Notifies the record's watchers, which ends their watches once it is saved.
local function notify(record, complete)
  local notification = about(record, complete)
  local list = record.watchers
  for group in list:gmatch('(%x+),') do
    send(group, notification)
  end
  record.watchers = ''
  if list:sub(-1) == go.OVERFLOW_MARK then
    local someMayBeLeft = require('latch.overflow').notify(record, notification)
    record.watchers = someMayBeLeft and go.OVERFLOW_MARK or ''
  end
end

return {notify = notify, about = about, sizedName = sizedName, send = send, publish = publish, listening = listening}
