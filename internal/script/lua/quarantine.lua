-- Reads only the marker's last part, since every push needs that.

local batch = require('batch')

local function isOver()
  local quarantineEnd = tonumber(batch.marker:match(' (%d+)$', -go.MAX_TIME_SIZE - 1) or 0)
  return quarantineEnd > 0 and quarantineEnd <= batch.micros
end

return {isOver = isOver}
