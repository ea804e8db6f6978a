-- Runs commands on a queue that has, or may get, more than one entry.

local grant = require('lock.grant')
local queues = require('lock.queue')

-- Reports whether a tombstone refuses the command.
local function isRevoked(queue, command, key)
  local tombstone = queues.findIndexed(queue, go.TOMBSTONE, key)
  if not tombstone then
    return false
  end
  local isDropped = command.kind == go.DROP and command.mode ~= go.KEEP_REVOCATION
  if isDropped or not queues.expiry(queue, tombstone) then
    queues.remove(queue, tombstone)
    return false
  end
  return command.kind ~= go.DROP
end

-- Returns the entry as the command leaves it. Old is the one before, if any.
local function newEntry(command, key, old)
  local entry = queues.newEntry(
    key, command.session, command.sentAt, command.mode, command.lingers, go.WAITING, go.NOT_TOLD)
  entry.hasCommand = true
  if command.kind == go.JOIN or command.kind == go.WAIT then
    return entry -- without a grant: this is how a contested one is yielded
  end
  if not old or not queues.isGranted(old) then
    entry.state = go.HOLDER_UNGRANTED
    return entry
  end
  entry.state = go.HELD
  entry.told = old.told == go.CONTESTED and go.WANTED or old.told
  -- Rule: queue/hold-never-raises-mode
  if old.mode == go.READ then
    entry.mode = go.READ
  end
  entry.upgrades = command.kind == go.UPGRADE and entry.mode == go.READ
  return entry
end

local function removeDoubles(queue, key)
  local double = queues.find(queue, key)
  while double do
    queues.remove(queue, double)
    double = queues.find(queue, key)
  end
end

-- Returns the entry, or else the command's status.
local function applyTo(queue, command, key)
  -- Rule: revocation/is-not-renewed
  if isRevoked(queue, command, key) then
    return go.STATUS_REVOKED -- even after WAIT, which may be a holder's, and late
  end
  local old = command.kind ~= go.JOIN and queues.find(queue, key)
  if old then
    queues.remove(queue, old)
  end
  -- A JOIN that came very late may have doubled the entry, in a session that the group has given up.
  -- Rule: queue/double-is-not-kept-alive
  if old and old.session ~= command.session then
    removeDoubles(queue, key)
  end
  if command.kind == go.DROP then
    return go.STATUS_NONE
  end
  local entry = newEntry(command, key, old)
  queues.add(queue, entry)
  if entry.upgrades then
    queue.upgrades = queue.upgrades or {}
    table.insert(queue.upgrades, entry)
  end
  return entry
end

local function isAheadAndConflicts(other, entry)
  local conflicts = other and (other.mode == go.WRITE or entry.mode == go.WRITE)
  return conflicts and queues.turnOf(other) < entry.turn
end

-- Returns the first entry that is ahead of a waiter and in its way, unless that may only linger.
local function blockerOf(queue, entry)
  local granted = isAheadAndConflicts(queue.blocker, entry) and queue.blocker
  local waiting = isAheadAndConflicts(queue.stuck, entry) and queue.stuck
  if waiting and (not granted or waiting.turn < queues.turnOf(granted)) then
    return waiting
  end
  -- Rule: queue/lingering-is-no-blocker
  return granted and granted.lingers ~= go.LINGERS and granted
end

local function statusOf(queue, entry)
  if queues.isGranted(entry) then
    local upgradeMayYetSucceed = entry.upgrades and entry.mode == go.READ and not entry.upgradeIsRefused
    return grant.statusOfGrant(entry) .. (upgradeMayYetSucceed and go.UPGRADE_PENDING or '')
  end
  local blocker = blockerOf(queue, entry)
  return go.STATUS_WAITING .. (queue.alarm or '') .. (blocker and go.BLOCKER .. blocker.key:sub(go.GROUP_FIRST) or '')
end

-- Starts the commands for one lock. Finish must follow them.
local function start(call, field, text)
  return {call = call, queue = queues.load(call, field, text), results = {nil, nil, nil, nil}}
end

local function apply(lock, command, key)
  lock.call.steps = lock.call.steps + go.COMMAND_STEPS
  table.insert(lock.results, lock.queue and applyTo(lock.queue, command, key) or go.STATUS_DAMAGED)
end

-- Stores the queue, and appends each command's status to statuses.
local function finish(lock, statuses)
  if lock.queue then
    grant.finish(lock.queue)
  end
  for _, result in ipairs(lock.results) do
    table.insert(statuses, type(result) == 'table' and statusOf(lock.queue, result) or result)
  end
end

return {start = start, apply = apply, finish = finish}
