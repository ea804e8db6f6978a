-- Makes a reader the writer if nobody else has a grant, and reports whether it has.

local grant = require('lock.grant')
local queues = require('lock.queue')

return function(queue, entry)
  while not grant.isOutOfSteps(queue) do
    local other = queue.grants[1] ~= entry and queue.grants[1] or queue.grants[2] or queues.pullGrant(queue)
    -- Rule: queue/upgrade-needs-sole-holder
    if not other then
      entry.mode = go.WRITE
      return true
    elseif queues.expiry(queue, other) then
      entry.upgradeIsRefused = other.lingers ~= go.LINGERS
      return false
    end
    queues.remove(queue, other)
  end
  return false
end
