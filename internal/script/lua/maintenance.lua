-- The calls with which groups look after a node. They are documented in maintenance.go.

local batch = require('batch')
local sender = ARGV[go.ARG_SENDER]
local retention = ARGV[go.ARG_RETENTION]
local channelPrefix = ARGV[go.ARG_CHANNEL_PREFIX]

local maintenance = {}

-- Returns the error that redis.pcall has caught, if any.
local function errorIn(result)
  return type(result) == 'table' and result.err
end

function maintenance.ping()
  return ''
end

-- A server that has no PUBLISH will do, as pushes only speed things up.
local function checkPublish()
  local refusal = errorIn(redis.pcall('PUBLISH', channelPrefix .. 'check', '')) or ''
  for _, sign in ipairs(go.ACL_DENIALS) do
    if refusal:find(sign, 1, true) then
      error('PUBLISH: ' .. refusal, 0)
    end
  end
end

-- Tries every command that the script may need later, so that a missing
-- permission shows before anything is held.
function maintenance.check(scratchName, indexName)
  local keys = require('keys')
  keys.needAll({scratchName, indexName})
  local scratch = keys.need(scratchName)
  local commands = {
    {'HGET', batch.hash, ''},
    {'HDEL', batch.hash, ''},
    {'HSCAN', batch.hash, '0', 'COUNT', '1'},
    {'UNLINK', scratch},
    {'ZADD', scratch, 'XX', '0', ''},
    {'ZREM', scratch, ''},
    {'ZCARD', scratch},
    {'ZMSCORE', scratch, ''},
    {'ZRANGE', scratch, '0', '0'},
    {'ZCOUNT', scratch, '0', '0'},
    {'ZRANGEBYSCORE', scratch, '0', '0'},
  }
  for _, command in ipairs(commands) do
    local refusal = errorIn(redis.pcall(unpack(command)))
    if refusal then
      error(command[1] .. ': ' .. refusal, 0)
    end
  end
  checkPublish()
  return redis.pcall('ZCARD', keys.need(indexName)) == 0 and '0' or '1'
end

function maintenance.info()
  local sections = {}
  for i, section in ipairs({'server', 'memory', 'persistence'}) do
    local text = redis.pcall('INFO', section)
    sections[i] = errorIn(text) and '' or text
  end
  return '', sections
end

-- Replaces the marker, if it is still the one from which the new one was made.
function maintenance.writeMarker(oldMarker, newMarker, metadata, tokenSeed)
  -- Rule: marker/late-mark-does-nothing
  if batch.marker ~= oldMarker then
    return ''
  end
  if tokenSeed ~= '0' then
    require('lock.token').raise(tokenSeed)
  end
  redis.call('HSET', batch.hash, 'marker', newMarker, go.METADATA_FIELD, metadata)
  batch.marker = newMarker
  if require('marker').isCaughtUp() then
    redis.call('HDEL', batch.hash, 'progress')
  end
  return ''
end

-- Gives the sender the lease on a job, unless another group has it.
function maintenance.acquire(job, ttl)
  local stored = redis.call('HGET', batch.hash, job) or ''
  local owner, expiry = stored:match('^(%S+) (%d+)$')
  if owner and owner ~= sender and tonumber(expiry) > batch.now then
    return '0'
  end
  redis.call('HSET', batch.hash, job, string.format('%s %.0f', sender, batch.now + ttl))
  return '1'
end

-- Stores the progress of the node's catch-up, unless another group has got
-- further. Then it lets one group at a time go on, so that their ballots do not clash.
function maintenance.acquireRepair(ttl, oldProgress, newProgress)
  local progress = redis.call('HGET', batch.hash, 'progress') or ''
  if progress == oldProgress and newProgress ~= oldProgress then
    progress = newProgress
    -- Rule: maintenance/progress-is-kept
    redis.call('HSET', batch.hash, 'progress', progress)
  end
  return maintenance.acquire(go.REPAIR_JOB, ttl) .. progress
end

-- Returns the next cursor, and the fields and values of one page of the hash.
local function scan(cursor, count)
  local page = redis.call('HSCAN', batch.hash, cursor, 'COUNT', count)
  return page[1], page[2]
end

function maintenance.list(prefix, cursor, count)
  local nextCursor, pairsOnPage = scan(cursor, count)
  local names = {}
  for i = 1, #pairsOnPage, 2 do
    local field = pairsOnPage[i]
    if field:sub(1, #prefix) == prefix then
      table.insert(names, field:sub(#prefix + 1))
    end
  end
  return nextCursor, names
end

-- Goes through one page of the hash, and deletes what is dead. Each primitive has a
-- function sweep(field, text, found), which reports whether the field is dead, and adds
-- to found what is left for the client to do. All groups share the cursor. A pass is
-- due half a lease after the last.
function maintenance.sweep()
  local stored = redis.call('HGET', batch.hash, 'sweep') or ''
  local cursor, resumeAt = stored:match('^(%d+) (%d+)$')
  if resumeAt and batch.now < tonumber(resumeAt) then
    return '', {}
  end

  local modulesByPrefix = go.SWEEP_MODULES
  local nextCursor, pairsOnPage = scan(cursor or '0', go.PAGE_SIZE)
  local found = {}
  for i = 1, #pairsOnPage, 2 do
    local field = pairsOnPage[i]
    local text = pairsOnPage[i + 1]
    local prefix = field:sub(1, go.PREFIX_SIZE)
    local dead = false
    if prefix == go.SENDER_PREFIX then
      dead = require('senders').expiryOf(text) <= batch.now
    elseif modulesByPrefix[prefix] then
      dead = require(modulesByPrefix[prefix]).sweep(field, text, found)
    elseif prefix == go.OLD_LOCK_PREFIX then
      dead = require('marker').isUpgraded(batch.marker)
    end
    if dead then
      redis.call('HDEL', batch.hash, field)
    end
  end

  resumeAt = 0
  if nextCursor == '0' then
    resumeAt = batch.now + retention / 2
  end
  redis.call('HSET', batch.hash, 'sweep', string.format('%s %.0f', nextCursor, resumeAt))
  return nextCursor, found
end

return maintenance
