-- The end of every batch: run the lock orders, then the other requests, each of
-- which is its name, the number of its arguments, and those.
--
-- A request's result is one text, or '*<n>', one text and n more, or '!<error>'.

local reply = {'', '', '', '', lastField > 9 and runOrders() or ''}

if #ARGV > lastField then
  local requests = {}
  local loadLatch, finishLatches = latchRequests(requests)
  local at, size = lastField + 1, 5
  while at <= #ARGV do
    local name, last = ARGV[at], at + 1 + ARGV[at + 1]
    if not requests[name] then
      lockRequests(requests)
      upkeepRequests(requests, loadLatch)
    end
    local ok, result, list = pcall(requests[name], unpack(ARGV, at + 2, last))
    if not ok then
      result = '!' .. tostring(failed(result) or result)
    elseif list then
      size = size + 1
      reply[size] = format('*%d', #list)
    end
    size = size + 1
    reply[size] = result
    for i = 1, list and #list or 0 do reply[size + i] = list[i] end
    at, size = last + 1, size + (list and #list or 0)
  end
  finishLatches()
end

if queues then queues.push() end
return head(reply, 'ok')
