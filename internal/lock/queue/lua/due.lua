-- Each contended lock has one element of the index that says when it is due for a review:
--
--   !<time><its queue's id><its field>
--
-- The first of those is repeated in the hash, as `<incarnation> <element>`, where every call sees it.

local index = require('lock.index')

local function element(time, id, field)
  return string.format(go.DUE_FORMAT, time) .. id .. field
end

-- Replaces a lock's element. Either may be absent.
local function move(call, old, new)
  if old then
    index.remove(call, old)
  end
  if new then
    index.add(call, new)
  end
  call.dueHasChanged = true
end

local function store(call)
  local first = index.range(call, go.DUE_MARK, go.DUE_MARK .. go.ABOVE_ALL, '1')[1]
  call.firstDue = first and call.incarnation .. ' ' .. first
  if first then
    table.insert(call.writes, go.DUE_FIELD)
    table.insert(call.writes, call.firstDue)
  else
    table.insert(call.deletions, go.DUE_FIELD)
  end
end

return {element = element, move = move, store = store}
