-- The start of every batch: is this the node that the sender believes it is,
-- and is the batch the sender's newest? The files that follow do the work.
--
-- KEYS[1] is the namespace's hash. ARGV is laid out by Sender.arguments. The
-- marker, in which since starts at byte 44, is
--
--   1 <replid> <since> <virgin> <revision> <caught up> <ready at>
--
-- Most of a script's time goes into hashing the strings that it makes, and into
-- printing numbers. So fields have fixed widths, and compare as text.

local call, try, sub, find, match, format, concat, number =
  redis.call, redis.pcall, string.sub, string.find, string.match, string.format, table.concat, tonumber
local ARGV, hash = ARGV, KEYS[1]
local believed, seq, memory, identity, stamp, orders, sender = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6], ARGV[9]
local lastField = 9 + ARGV[7]

local time = call('TIME')
local micros = time[1] * 1e6 + time[2]
local now = (micros - micros % 1000) / 1000 -- milliseconds

local replication = call('INFO', 'replication')
local _, replidAt = find(replication, 'master_replid:', 1, true)
local replid = sub(replication, replidAt + 1, replidAt + 40)

local stored = call('HMGET', hash, unpack(ARGV, 8, lastField))
local marker, lastBatch = stored[1], stored[2]

-- Starts an incarnation, which counts for nothing until a group says when it may.
local function reincarnate()
  local since = math.max(micros, 1 + (match(marker or '', '^1 %x+ (%d+) ') or 0))
  marker = format('1 %s %.0f %d 0 0 0', replid, since, marker and 0 or 1)
  return try('HSET', hash, 'marker', marker)
end

-- Makes the reply: one text, unless there are results or the marker is news.
-- The first three places of results are free for that.
local function reply(verdict, detail, results)
  local head = verdict .. ' ' .. time[1] .. ' ' .. time[2] .. ' ' .. detail
  if marker ~= believed and verdict ~= 'refused' then
    results = results or {}
    results[2], results[3] = marker, call('HGET', hash, 'terms') or ''
  end
  if not results then return head end
  results[1] = head
  return results
end

local function failed(result) return type(result) == 'table' and result.err end

-- A marker of another format is left as it is, for the sender to report.
if not marker or sub(marker, 3, 42) ~= replid and find(marker, '^1 %x+ ') then
  local refusal = failed(reincarnate())
  if refusal then return reply('refused', refusal) end
end
if marker ~= believed then return reply('marker', '') end

-- A batch that timed out may still run, after later ones.
if lastBatch and seq < lastBatch and #(match(lastBatch, '^%d*')) == #seq then return reply('late', '') end

-- The first write shows whether the node takes any. Over maxmemory, Redis lets
-- a script go on once it has deleted something, so a release gets through.
local thisBatch = seq .. ' ' .. time[1] .. ' ' .. memory .. ' ' .. identity
local refusal = failed(try('HSET', hash, sender, thisBatch))
if refusal and find(orders, 'D', 1, true) then
  refusal = failed(try('HDEL', hash, sender)) or failed(try('HSET', hash, sender, thisBatch))
end
if refusal then return reply('refused', refusal) end

-- Names another key or a channel of the namespace, with suffix in place of 'state'.
local function named(suffix) return sub(hash, 1, -6) .. suffix end

-- Calls a command with a long list, in pieces that unpack can take.
local function callAll(command, key, list, length)
  for first = 1, length, 1000 do
    call(command, key, unpack(list, first, first + 999 < length and first + 999 or length))
  end
end
