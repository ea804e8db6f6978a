-- What a node remembers of each group's last batch:
--
--   <number> <second> <retention> <identity>

-- Returns from when the node need no longer remember it, in milliseconds.
local function expiryOf(lastBatch)
  local second, retention = lastBatch:match('^%d+ (%d+) (%d+) ')
  if not second then
    return 0
  end
  return (second + 1) * 1000 + retention
end

local function identityOf(lastBatch)
  return lastBatch:match('^%d+ %d+ %d+ (.*)') or ''
end

return {expiryOf = expiryOf, identityOf = identityOf}
