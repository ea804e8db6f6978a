-- The start of every batch: is this the node that the sender believes it is,
-- and is the batch the sender's newest? The files that follow do the work.
--
-- KEYS[1] is the namespace's hash. ARGV is laid out by Sender.arguments.

local call, try, sub, find, match, format, concat, number =
  redis.call, redis.pcall, string.sub, string.find, string.match, string.format, table.concat, tonumber
local ARGV, hash = ARGV, KEYS[1]
local believed, seq, memory, identity, stamp, orders, sender = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6], ARGV[9]
local lastField = 9 + ARGV[7]

local time = call('TIME')
local micros = time[1] .. sub('00000' .. time[2], -6) -- text, as Lua would print only 14 digits
local now = number(sub(micros, 1, -4)) -- milliseconds

local replication = call('INFO', 'replication')
local _, replidAt = find(replication, 'master_replid:', 1, true)
local replid = sub(replication, replidAt + 1, replidAt + 40)

local stored = call('HMGET', hash, unpack(ARGV, 8, lastField))
local marker = stored[1]

-- Starts an incarnation, which counts for nothing until a group says when it may.
local function reincarnate()
  local since = math.max(number(micros), 1 + (match(marker or '', '^1 %x+ (%d+) ') or 0))
  marker = format('1 %s %.0f %d 0 0 0', replid, since, marker and 0 or 1)
  return try('HSET', hash, 'marker', marker)
end

-- Fills in the head of a reply. The marker travels only when it is news.
local function head(reply, verdict)
  reply[1], reply[2] = verdict, micros
  if marker ~= believed then
    reply[3], reply[4] = marker or '', call('HGET', hash, 'terms') or ''
  end
  return reply
end

local function failed(result) return type(result) == 'table' and result.err end

-- A marker of another format is left as it is, for the sender to report.
if not marker or sub(marker, 3, 42) ~= replid and find(marker, '^1 %x+ ') then
  local refusal = failed(reincarnate())
  if refusal then return {'refused', micros, '', '', refusal} end
end
if marker ~= believed then return head({'', '', '', '', ''}, 'marker') end

-- A batch that timed out may still run, after later ones.
if number(seq) <= (number(match(stored[2] or '', '^%d+') or 0)) then return {'late', micros, '', '', ''} end

-- The first write shows whether the node takes any. Over maxmemory, Redis lets
-- a script go on once it has deleted something, so a release gets through.
local record = seq .. ' ' .. (now + memory + 1) .. ' ' .. identity
local refusal = failed(try('HSET', hash, sender, record))
if refusal and find(orders, 'D', 1, true) then
  refusal = failed(try('HDEL', hash, sender)) or failed(try('HSET', hash, sender, record))
end
if refusal then return {'refused', micros, '', '', refusal} end

local prefix = sub(hash, 1, -6) -- '{namespace}:'

-- Calls a command with a long list, in pieces that unpack can take.
local function callAll(command, key, list)
  for first = 1, #list, 1000 do
    call(command, key, unpack(list, first, math.min(first + 999, #list)))
  end
end
