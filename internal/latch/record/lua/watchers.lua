-- The groups that watch a latch. A watch is good for one notification. That either ends
-- the group's round or makes it read, and the read watches again.
--
-- The first few are in the record, each followed by a comma. That spares a node 8% of the
-- instructions for the cycle of row latch-wake. The rest overflow into a sorted set, and
-- the record's list then ends with a mark.

local batch = require('batch')
local sender = ARGV[go.ARG_SENDER]:sub(go.PREFIX_SIZE + 1) .. ','

-- Makes the sender watch the record's round, once that is saved. A full node does so
-- too: a watch is small, and the group would not know to ask again.
local function add(record)
  local list = record.watchers
  -- A client of format 1 may still come, and would take the list for damage. The poll makes up for it.
  local isOldFormat = batch.marker:sub(1, 2) == go.OLD_MARKER_START
  if isOldFormat or list:find(sender, 1, true) then
    return
  end
  local overflows = list:sub(-1) == go.OVERFLOW_MARK
  if not overflows and #list < go.WATCHERS_IN_RECORD * #sender then
    record.watchers = list .. sender
    return
  end
  require('latch.overflow').add(record)
  if not overflows then
    record.watchers = list .. go.OVERFLOW_MARK
  end
end

-- Ends the sender's watch, once the record is saved.
local function remove(record)
  local list = record.watchers
  local first, last = list:find(sender, 1, true)
  if first then
    record.watchers = list:sub(1, first - 1) .. list:sub(last + 1)
  elseif list:sub(-1) == go.OVERFLOW_MARK then
    require('latch.overflow').remove(record)
  end
end

return {add = add, remove = remove}
