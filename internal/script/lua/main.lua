-- Runs one batch. It first makes sure that this is the node that the sender expects,
-- and that the batch is the sender's newest. Then it makes the batch's calls.
--
-- Sender.arguments lays out KEYS and ARGV, and decodeReply reads the reply.

local batch = require('batch')
local ARGV = ARGV
local expectedMarker = ARGV[go.ARG_EXPECTED_MARKER]
local sender = ARGV[go.ARG_SENDER]
local seq = ARGV[go.ARG_SEQ]

local time = redis.pcall('TIME')
if time.err then
  time = require('server').timeDespite(time.err)
  if time.err then
    return time
  end
end
batch.micros = time[1] * 1e6 + time[2]
batch.now = (batch.micros - batch.micros % 1000) / 1000

local mayRelyOnMarker = ARGV[go.ARG_SUBSTITUTE_REPLID] ~= ''
local reliesOnMarker = mayRelyOnMarker and expectedMarker:find(go.SUBSTITUTE_SUFFIX, 1, true)
local replication
if not reliesOnMarker then
  replication = redis.pcall('INFO', 'replication')
end

local replidIsUnchanged = reliesOnMarker
if type(replication) == 'string' then
  local _, labelEnd = replication:find('master_replid:', 1, true)
  local replid = labelEnd and replication:sub(labelEnd + 1, labelEnd + go.REPLID_SIZE)
  replidIsUnchanged = replid and expectedMarker:find(replid, 1, true)

  -- A replica may take writes, and loses them. READONLY makes go-redis dial again.
  local isReplica = not replication:find('role:master', 1, true) and replication:find('role:slave', 1, true)
  if isReplica then
    local host, port = replication:match('master_host:(%S*)%s+master_port:(%d*)')
    local text = 'READONLY it is a replica of %s:%s, with the replication id %s'
    return {err = text:format(host or '', port or '', replid or '')}
  end
end

local stored = redis.call('HMGET', batch.hash, 'marker', sender)
batch.marker = stored[1]
local lastBatch = stored[2] -- starts with its number, in a fixed width, so that it compares as text

local code = go.RAN
local refusal

local markerIsUnchanged = batch.marker == expectedMarker and replidIsUnchanged
local remembersSender = lastBatch and lastBatch >= ARGV[go.ARG_LAST_SEQ]
if not markerIsUnchanged or not remembersSender then
  local replid, unfit = require('server').identify(replication)
  if unfit then
    return {err = unfit}
  end
  refusal = require('marker').reincarnateIfDataIsLost(replid, lastBatch)
  if batch.marker ~= expectedMarker or batch.marker == '' then
    code = go.MARKER_CHANGED
  end
end

-- A batch that timed out may still run, after later ones.
local isLate = lastBatch and seq < lastBatch and #lastBatch:match('^%d*') == go.SEQ_SIZE
-- Rule: batch/late-is-refused
if code == go.RAN and isLate then
  code = go.LATE
end

-- A batch of a pipeline may overtake the one before it, or find that one rolled back. If it
-- ran, its number would make the other late, or hide the loss.
local predecessor = ARGV[go.ARG_PREDECESSOR]
local isEarly = predecessor ~= '' and (lastBatch or '') < predecessor
-- Rule: batch/early-is-refused
if code == go.RAN and isEarly then
  code = go.EARLY
end

if code == go.RAN and not refusal then
  local thisBatch = seq .. ' ' .. time[1] .. ' ' .. ARGV[go.ARG_RETENTION] .. ' ' .. ARGV[go.ARG_IDENTITY]
  local written = redis.pcall('HSET', batch.hash, sender, thisBatch)
  if type(written) == 'table' then
    refusal = require('memory').retryIfFull(written, sender, thisBatch)
  end
end
if refusal then
  return go.REFUSED .. ' ' .. time[1] .. ' ' .. time[2] .. ' ' .. refusal
end

-- The reply is a head, the marker, the metadata, and then the calls' results.
local reply = {'', '', '', ''}
local size = go.REPLY_HEADER_SIZE

-- Each call is its module, its function, the number of its arguments, and those.
-- The function returns a text, and perhaps a list of texts.
local at = go.ARG_FIRST_CALL
while code == go.RAN and at <= #ARGV do
  local last = at + 2 + ARGV[at + 2]
  local ok, text, list = pcall(require(ARGV[at])[ARGV[at + 1]], unpack(ARGV, at + 3, last))
  local listPrefix = go.LIST_PREFIX
  if not ok and batch.undeclaredKeys then
    listPrefix = go.UNDECLARED_PREFIX
    text = ''
    list = batch.undeclaredKeys
    batch.undeclaredKeys = nil
  elseif not ok then
    text = go.ERROR_PREFIX .. tostring(type(text) == 'table' and text.err or text)
    -- While a Cluster moves the slot, a key that the batch has emptied cannot be made again.
    -- Rule: marker/notices-half-done-call
    if text:find('non local key', 1, true) then
      require('marker').reincarnate()
    end
  end

  if list then
    reply[size + 1] = listPrefix .. #list
    reply[size + 2] = text
    for i = 1, #list do
      reply[size + 2 + i] = list[i]
    end
    size = size + 2 + #list
  else
    size = size + 1
    reply[size] = text
  end
  at = last + 1
end
if batch.afterCalls then
  for _, finish in ipairs(batch.afterCalls) do
    finish()
  end
end

if code == go.RAN and batch.full then
  code = go.RAN_WHILE_FULL
end
local firstResult = go.REPLY_HEADER_SIZE + 1
if batch.marker == expectedMarker and code ~= go.MARKER_CHANGED and size <= firstResult then
  return code .. ' ' .. time[1] .. ' ' .. time[2] .. ' ' .. reply[firstResult]
end

reply[1] = code .. ' ' .. time[1] .. ' ' .. time[2] .. ' '
if batch.marker ~= expectedMarker then
  reply[2] = batch.marker
  reply[3] = redis.call('HGET', batch.hash, go.METADATA_FIELD) or ''
end
reply[size + 1] = nil
return reply
