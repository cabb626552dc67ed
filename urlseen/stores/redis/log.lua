-- A shard's log, on a Cluster: each entry is written here with its bits, and stays until it is finished.
-- A row's id is a count and the time. It also names the id before it, which shows a log that went back.
local function before_bits(arrivals)
  local last = head:sub(2)
  for _, entry in ipairs(arrivals) do
    local id = string.format('%012x%014x', (tonumber(last:sub(1, 12), 16) or 0) + 1, clock[1] * 1e6 + clock[2])
    store('r' .. id .. encode({id, last, entry}))
    last = id
  end
  drop(head)
  store('#' .. last)
  commit(true)
end

