-- Marks the indexed grants as wanted, which may take many calls. The queue keeps the turn
-- for which that is being done, and the key up to which it is, or nothing once it is complete.

local grant = require('lock.grant')
local queues = require('lock.queue')

return function(queue, turn)
  if queue.toldFor == '' or turn < queue.toldFor then
    queue.toldUpTo = go.GRANTED
  end
  queue.toldFor = turn
  while queue.toldUpTo ~= '' and not grant.isOutOfSteps(queue) do
    local page = queues.range(queue, queue.toldUpTo, go.GRANTED .. go.ABOVE_ALL, go.SCAN_SIZE)
    queue.call.steps = queue.call.steps + #page
    queue.toldUpTo = #page == go.SCAN_SIZE and go.GRANTED .. page[#page].key .. go.ABOVE_ALL or ''
    for _, entry in ipairs(page) do
      if grant.markWanted(entry, turn) then
        queues.remove(queue, entry)
        if queues.expiry(queue, entry) then
          queues.addToIndex(queue, entry)
          queues.notify(queue, entry, grant.statusOfGrant(entry))
        end
      end
    end
  end
end
