-- The marker, which says whether the node may be counted:
--
--   <format> <replid> <since> <fresh> <revision> <caught up> <quarantine end>
--
-- Marker, in marker.go, explains the fields. This module starts a new incarnation when
-- the node may have lost data. Every other change is a group's, through maintenance.writeMarker.

local batch = require('batch')
local expectedMarker = ARGV[go.ARG_EXPECTED_MARKER]
-- The sender knows that the node has run its batch lastSeq, and must remember that until retainedUntil.
local lastSeq = ARGV[go.ARG_LAST_SEQ]
local retainedUntil = ARGV[go.ARG_RETAINED_UNTIL]

-- Returns nothing for a text that is no marker of this format, or of the one before.
local function parse(text)
  local pattern = '^(%d+) (%x+) (%d+) (%d) (%d+) (%d) (%d+)$'
  local format, replid, since, fresh, revision, caughtUp, quarantineEnd = (text or ''):match(pattern)
  format = tonumber(format or '')
  if format ~= go.FORMAT_VERSION and format ~= go.OLD_VERSION then
    return nil
  end
  return {
    upgraded = format == go.FORMAT_VERSION,
    replid = replid,
    since = tonumber(since),
    fresh = fresh == '1',
    revision = tonumber(revision),
    caughtUp = caughtUp == '1',
    quarantineEnd = tonumber(quarantineEnd),
  }
end

local function isCaughtUp()
  local marker = parse(batch.marker)
  return marker and marker.caughtUp
end

local function isUpgraded(text)
  local marker = parse(text)
  return marker and marker.upgraded
end

local function replidOf(text)
  local marker = parse(text)
  return marker and marker.replid
end

local function withQuarantineEnd(text, micros)
  return text:match('^.* ') .. string.format('%.0f', micros)
end

-- Starts an incarnation, which counts for nothing until a group says from when it may.
-- Without a replid, it keeps that of the marker. It returns why the write was refused.
local function reincarnate(replid)
  local previous = parse(batch.marker)
  local since = math.max(batch.micros, previous and previous.since + 1 or 0)
  -- A node that no group has started stays fresh, as when its slot is moved before a first start.
  local neverStarted = previous and previous.fresh and previous.revision == 0
  local fresh = (not batch.marker or neverStarted) and 1 or 0
  local format = go.OLD_VERSION
  -- A sender that has never seen this node upgraded cannot know that no old client needs it.
  -- Rule: upgrade/empty-node-starts-old
  if isUpgraded(batch.marker) or isUpgraded(expectedMarker) then
    format = go.FORMAT_VERSION
  end
  batch.marker = string.format('%d %s %.0f %d 0 0 0', format, replid or previous.replid, since, fresh)
  local written = redis.pcall('HSET', batch.hash, 'marker', batch.marker)
  return require('memory').retryIfFull(written, 'marker', batch.marker)
end

-- RESTORE and SWAPDB keep the replication id. They show in a marker that is older than
-- the one which the sender knows, or in a node that has forgotten a batch that it ran.
local function isRolledBack(stored, expected, forgotBatch)
  if not expected or expected.replid ~= stored.replid then
    return false
  end
  if stored.since ~= expected.since then
    return stored.since < expected.since
  end
  return stored.revision < expected.revision or forgotBatch
end

-- Takes the server's replication id, and what the node remembers of the sender's last
-- batch. Returns as reincarnate does.
local function reincarnateIfDataIsLost(replid, lastBatch)
  if not batch.marker then
    return reincarnate(replid)
  end
  local stored = parse(batch.marker)
  if not stored then
    return nil -- it is left as it is, for the sender to report
  end
  -- Rule: marker/notices-restart
  if stored.replid ~= replid then
    return reincarnate(replid)
  end

  local storedSeq = lastBatch and lastBatch:match('^%d*')
  local hasOlderBatch = storedSeq and #storedSeq == go.SEQ_SIZE and storedSeq < lastSeq
  local lacksBatch = hasOlderBatch or not storedSeq
  -- Rule: marker/notices-rollback
  local forgotBatch = lacksBatch and batch.now < tonumber(retainedUntil)
  if isRolledBack(stored, parse(expectedMarker), forgotBatch) then
    return reincarnate(replid)
  end
  return nil
end

return {
  isCaughtUp = isCaughtUp,
  isUpgraded = isUpgraded,
  replidOf = replidOf,
  withQuarantineEnd = withQuarantineEnd,
  reincarnate = reincarnate,
  reincarnateIfDataIsLost = reincarnateIfDataIsLost,
}
