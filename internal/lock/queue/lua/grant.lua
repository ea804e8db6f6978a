-- Decides who gets a lock's grant, and who must be told what. Whoever finds a dead
-- entry in the way removes it. Work that does not fit into a call leaves the lock due.

local batch = require('batch')
local queues = require('lock.queue')

local function isOutOfSteps(queue)
  queue.isUnfinished = queue.isUnfinished or queue.call.steps >= go.MAX_STEPS
  return queue.isUnfinished
end

local function statusOfGrant(entry)
  return entry.told == go.NOT_TOLD and entry.mode or entry.mode .. entry.told
end

local function firstWaiter(queue)
  local arrival = queue.arrivals[1]
  if queue.indexedWaiters == 0 then
    return arrival
  end
  local indexed = queues.firstWaiters(queue, '1')[1]
  indexed.turn = queues.turnOf(indexed)
  return arrival and arrival.turn < indexed.turn and arrival or indexed
end

-- Grants in turn. If waiters are left, it returns the grant that is in their way, and the
-- first of them. Behind a writer, that is the first which this call has added, if any.
local function grantInTurn(queue)
  while queue.arrivals[1] or queue.indexedWaiters > 0 do
    if isOutOfSteps(queue) then
      return nil
    end
    local holder = queue.grants[1]
    local writerHolds = holder and holder.mode == go.WRITE
    local waiter = not writerHolds and firstWaiter(queue)
    -- Rule: queue/writer-is-alone
    local conflicts = writerHolds or (holder and waiter.mode == go.WRITE)
    if waiter and not queues.expiry(queue, waiter) then
      queues.remove(queue, waiter)
    elseif not conflicts then
      queues.remove(queue, waiter)
      waiter.state = waiter.state == go.WAITING and go.GRANTED or go.HELD
      waiter.hasChanged = true
      queues.add(queue, waiter)
      queue.call.steps = queue.call.steps + go.NOTIFICATION_STEPS -- which finish is yet to take
    -- Rule: queue/live-grant-stays
    elseif queues.expiry(queue, holder) then
      return holder, waiter or queue.arrivals[1]
    else
      queues.remove(queue, holder)
    end
  end
  return nil
end

-- Marks a granted entry as wanted by the waiter of the given turn, and reports whether that is new.
-- If the entry is only a waiter's too, and younger, each may have a minority. Its grant is
-- then contested, and it is to yield.
local function markWanted(entry, turn)
  -- Rule: queue/older-waiter-contests
  local isContested = entry.state == go.GRANTED and turn < queues.turnOf(entry)
  local told = isContested and go.CONTESTED or go.WANTED
  if entry.told == told or entry.told == go.CONTESTED then
    return false
  end
  entry.told = told
  entry.hasChanged = true
  return true
end

-- Returns when the lock must next be looked at: when something in the waiters' way could die.
local function nextDue(queue, blocker, stuck)
  if queue.isUnfinished or queue.hasMoreDead then
    return batch.now
  end
  local due = batch.now + ARGV[go.ARG_RETENTION]
  if blocker then
    due = math.min(queues.expiry(queue, blocker), stuck and queues.expiry(queue, stuck) or math.huge)
  end
  local oldIsEarlier = queue.due and queue.due > batch.now and queue.due < due
  return oldIsEarlier and queue.due or due
end

-- Nothing runs on a node when a session expires. So the first waiters are asked to call then.
local function setAlarms(queue, due)
  queue.alarm = go.ALARM .. string.format('%d,', math.min(due - batch.now, go.MAX_TTL))
  if due ~= queue.due and queue.indexedWaiters > 0 then
    for _, waiter in ipairs(queues.firstWaiters(queue, go.ALARMS)) do
      if queues.expiry(queue, waiter) then
        queues.notify(queue, waiter, go.STATUS_WAITING .. queue.alarm)
      end
    end
  end
  if queue.indexedWaiters >= go.ALARMS then
    queue.alarm = false -- or all waiters would call at the same instant
  end
end

-- Draws the conclusions from what has been done to a queue, and stores it.
-- It leaves in the queue what the statuses need: blocker, stuck and alarm.
local function finish(queue)
  local upgradeIsInVain = false
  for i = 1, queue.upgrades and #queue.upgrades or 0 do
    upgradeIsInVain = not require('lock.upgrade')(queue, queue.upgrades[i]) or upgradeIsInVain
  end
  local blocker, stuck = grantInTurn(queue)
  queue.blocker = blocker
  queue.stuck = stuck

  -- Rule: queue/grant-is-told-it-is-wanted
  local isWanted = blocker or upgradeIsInVain
  local turn = stuck and stuck.turn or go.ABOVE_ALL
  for _, entry in ipairs(queue.grants) do
    if isWanted and (blocker or not entry.upgrades) then
      markWanted(entry, turn)
    end
    local needsNotification = entry.hasChanged and not entry.hasCommand -- or else the reply tells it
    if needsNotification and queues.expiry(queue, entry) then
      queues.notify(queue, entry, statusOfGrant(entry))
    end
  end
  if isWanted and queue.indexedGrants > 0 then
    require('lock.readers')(queue, turn)
  end
  if not blocker or queue.indexedGrants == 0 then -- an upgrade leaves its own entry unmarked
    queue.toldFor = ''
    queue.toldUpTo = ''
  end

  local due = nextDue(queue, blocker, stuck)
  if blocker and due > batch.now then
    setAlarms(queue, due)
  end
  queues.store(queue, due)
end

return {isOutOfSteps = isOutOfSteps, statusOfGrant = statusOfGrant, markWanted = markWanted, finish = finish}
