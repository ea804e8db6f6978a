-- The node's part in the upgrade from format 1. The calls are documented in upgrade.go.

local batch = require('batch')
local expiryOf = require('senders').expiryOf
local identityOf = require('senders').identityOf

local upgrade = {}

-- Goes through one page of the hash. It returns the next cursor, and of the old clients on
-- the page, the last batch that is remembered longest, unless that has expired.
local function scanPage(cursor)
  local latest
  local latestExpiry = batch.now
  local senders = 0
  -- Other fields cost far less than senders, since MATCH keeps them from the script.
  for _ = 1, go.SCANS_PER_PAGE do
    local page = redis.call('HSCAN', batch.hash, cursor, 'MATCH', go.SENDER_PREFIX .. '*', 'COUNT', go.SCAN_SIZE)
    local pairsOnPage = page[2]
    for i = 2, #pairsOnPage, 2 do
      local lastBatch = pairsOnPage[i]
      local isOld = lastBatch:find(' ', 1, true) == go.OLD_SEQ_SIZE + 1
      local expiry = isOld and expiryOf(lastBatch) or 0
      if expiry > latestExpiry then
        latest = lastBatch
        latestExpiry = expiry
      end
    end
    cursor = page[1]
    senders = senders + #pairsOnPage / 2
    if cursor == '0' or senders >= go.PAGE_SIZE then
      break
    end
  end
  return cursor, latest
end

function upgrade.findOldClient(cursor)
  local nextCursor, lastBatch = scanPage(cursor)
  if not lastBatch then
    return nextCursor, {}
  end
  return nextCursor, {string.format('%.0f', expiryOf(lastBatch) - batch.now), identityOf(lastBatch)}
end

-- An old client may have come since the group's scan, so the node looks again as it writes.
function upgrade.commit(lease, force, oldMarker, newMarker, ...)
  local nextCursor, oldClient = scanPage('0')
  -- Rule: upgrade/yields-to-a-latecomer
  if oldClient and force ~= '1' then
    return ''
  end

  local marker = require('marker')
  local mayHaveOldClient = oldClient or nextCursor ~= '0'
  -- Rule: upgrade/waits-out-old-grants
  if mayHaveOldClient and require('quarantine').isOver() then
    newMarker = marker.withQuarantineEnd(newMarker, batch.micros + lease * 1000)
  end
  return require('maintenance').writeMarker(oldMarker, newMarker, ...)
end

return upgrade
