-- The end of a batch that has requests. Each is its name, the number of its
-- arguments, and those.
--
-- A request's result is one text, or '*<n>', one text and n more, or '!<error>'.

local results, size, at = {'', '', ''}, 3, lastField + 1
while at <= #ARGV do
  local name, last = ARGV[at], at + 1 + ARGV[at + 1]
  if not requests[name] then
    lockRequests()
    rareLatchRequests()
    upkeepRequests()
  end
  local ok, result, list = pcall(requests[name], unpack(ARGV, at + 2, last))
  if not ok then
    result = '!' .. tostring(failed(result) or result)
  elseif list then
    size = size + 1
    results[size] = format('*%d', #list)
  end
  size = size + 1
  results[size] = result
  for i = 1, list and #list or 0 do results[size + i] = list[i] end
  at, size = last + 1, size + (list and #list or 0)
end
spreadNews()
return reply('ok', concat(statuses), results)
