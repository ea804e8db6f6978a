-- The lock orders, each of which gets one status. They come in runs that differ
-- only in their keys:
--
--   <verb><mode><'.' if each is its name's last><term in ms, 8 digits><count, 3 digits><key>...

local queues -- once something needs them
local statuses = {}

if lastField > 9 then
  local writes, written, deletions, deleted = {}, 0, {}, 0
  local at, field, done = 1, 10, 0
  local queue -- of the name whose orders are under way

  while at < #orders do
    local verb, mode, mark, term, count = match(orders, '^(.)(.)(.)(........)(...)', at)
    local last, head, ends, tail, order = mark == '.', 'g' .. mode, nil, nil, nil
    if verb ~= 'D' then
      ends = now + term
      tail = tailOf(ends)
    end
    at = at + 14

    for nth = done + 1, done + count do
      local old, key = stored[field - 7], sub(orders, at, at + 43)
      local only, new = last and not queue and verb, nil -- the verb of a name's only order
      local behind = only == 'W' and old and statusBehindWriter(old, key)
      -- The usual cases need no decoding.
      if only == 'W' and not old then
        statuses[nth], new = mode, head .. key .. tail
      elseif behind then
        statuses[nth], new = behind, old .. 'q' .. mode .. key .. tail
      elseif only == 'D' and (not old or #old == 78 and find(old, key, 3, true)) then
        statuses[nth] = '-'
      else
        queues = queues or newQueues()
        new = only == 'D' and queues.handOver(old, key)
        if new then
          statuses[nth] = '-'
        else
          queue, order = queue or queues.open(old or '', nth), order or {verb = verb, mode = mode, ends = ends, tail = tail}
          statuses[nth] = queues.apply(queue, order, key)
          new = last and queues.close(queue, statuses, nth)
          queue = not last and queue
        end
      end
      if new then
        written = written + 2
        writes[written - 1], writes[written] = ARGV[field], new
      elseif last and old then
        deleted = deleted + 1
        deletions[deleted] = ARGV[field]
      end
      at, field, done = at + 44, last and field + 1 or field, nth
    end
  end
  callAll('HDEL', hash, deletions, deleted)
  callAll('HSET', hash, writes, written)
  if queues then queues.push() end
end

-- Most batches end here, before they pay for the closures of the requests.
if #ARGV == lastField then return reply('ok', concat(statuses)) end
