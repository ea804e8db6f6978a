-- What kind of server this is, and so whether its replication id shows a loss of data.

local batch = require('batch')
local substituteReplid = ARGV[go.ARG_SUBSTITUTE_REPLID]

-- INFO has a field NAME_version for the product, and a look-alike has one for Redis as well.
local changesItsReplid = {redis = true, valkey = true}
local isNoProduct = {gcc = true}

local function productIn(info)
  for name in info:gmatch('([%w_]+)_version:') do
    if not changesItsReplid[name] and not isNoProduct[name] then
      return name
    end
  end
  return info:match('server_name:(%S+)') or info:match('(redis)_version:')
end

-- Takes what redis.pcall has returned for INFO replication.
local function whyReplidIsUseless(product, replication)
  if type(replication) ~= 'string' then
    return 'the server refuses INFO in scripts (' .. tostring(replication.err) .. ')'
  end
  local replid = replication:match('master_replid:(%w*)')
  if not replid then
    return 'the server has no master_replid in INFO replication'
  end
  local isWellFormed = #replid == go.REPLID_SIZE and replid:find('^%x+$')
  if not isWellFormed or not replid:find('[^0]') then
    return 'the server has no usable master_replid: it is all zeros, or not 40 hex digits'
  end
  -- Rule: server/id-is-believed-only-if-known
  if not changesItsReplid[product or ''] then
    return 'the server (' .. (product or 'of no known kind') .. ') is not known to change its master_replid'
  end
  if not replication:find('role:master', 1, true) then
    return 'the server takes writes from other primaries, which its master_replid does not show'
  end
  return nil
end

-- Returns the id that the marker must have, or else nil and the error for the sender.
-- Replication is nil if the sender already relies on the marker alone.
local function identify(replication)
  local info = redis.pcall('INFO', 'server')
  local product = type(info) == 'string' and productIn(info)
  -- Rule: server/scripts-must-be-atomic
  if product == 'garnet' then
    return nil, go.NOT_ATOMIC .. 'the server is Garnet, whose scripts are not atomic by default'
  end

  if replication then
    local problem = whyReplidIsUseless(product, replication)
    if not problem then
      return replication:match('master_replid:(%x+)')
    end
    if substituteReplid == '' then
      return nil, go.NO_REPLID .. problem
    end
  end
  return require('marker').replidOf(batch.marker) or substituteReplid
end

-- Reads the clock of a server that refuses TIME, from how long a key would have to live.
-- The script is atomic, so nobody sees that TTL. It returns as TIME does, in whole milliseconds.
local function timeFromTTL()
  local scratch = 'clock' -- only a key that exists takes a TTL
  local refusal = require('memory').retryIfFull(redis.pcall('HSET', batch.hash, scratch, ''), scratch, '')
  if refusal then
    return {err = refusal}
  end
  local left = redis.pcall('PERSIST', batch.hash) -- first, so that no TTL is set that cannot be removed
  if type(left) == 'number' then
    redis.pcall('PEXPIREAT', batch.hash, go.FAR_FUTURE)
    left = redis.pcall('PTTL', batch.hash)
    redis.call('PERSIST', batch.hash)
  end
  redis.call('HDEL', batch.hash, scratch)
  if type(left) ~= 'number' or left < 0 then
    return {err = go.NO_CLOCK .. 'the server refuses TIME in scripts, and PEXPIREAT, PTTL or PERSIST too'}
  end
  local now = go.FAR_FUTURE - left
  local millis = now % 1000
  return {string.format('%.0f', (now - millis) / 1000), string.format('%.0f', millis * 1000)}
end

-- Takes the error with which the server has refused TIME, and returns as TIME does.
local function timeDespite(refusal)
  if substituteReplid == '' then
    return {err = go.NO_TIME .. 'the server refuses TIME in scripts (' .. refusal .. ')'}
  end
  return timeFromTTL()
end

return {identify = identify, timeDespite = timeDespite}
