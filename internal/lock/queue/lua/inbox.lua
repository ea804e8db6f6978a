-- Returns, for a reply, the pages of a session's inbox that follow those which are acknowledged.

local batch = require('batch')

return function(call, session, acknowledged)
  local pages = {}
  local size = 0
  local number = acknowledged
  while number < session.written and #pages < go.MAX_PAGES and size < go.MAX_PAGES_SIZE do
    number = number + 1
    local field = string.format(go.PAGE_FORMAT, session.field:sub(go.PREFIX_SIZE + 1), number)
    local page = redis.call('HGET', batch.hash, field)
    if not page then
      call.inconsistent = true
      error(go.LOST, 0)
    end
    table.insert(pages, page)
    size = size + #page
  end
  local ending = number < session.written and go.MORE_PAGES or go.NO_MORE_PAGES
  return go.PAGES .. #pages .. ',' .. table.concat(pages, ';') .. ';' .. ending
end
