-- Receipts have no time to live, since Redis evicts such keys first, and a lost receipt can lose a page.
-- ARGV: the seconds that one is kept, the length of its hash, how many expired ones to free, then ids and
-- answers. Returns how many it freed, and what each id held before.
local seconds, HASH_BYTES, reply = ARGV[1], ARGV[2], {}

local function union(one, other)
  if #one < #other then one, other = other, one end
  local start = other:find('[^%z]', HASH_BYTES + 1) or #other + 1
  local parts = {one:sub(1, start - 1)}
  for n = start, #other do parts[#parts + 1] = string.char(bit.bor(one:byte(n), other:byte(n))) end
  return table.concat(parts) .. one:sub(#other + 1)
end

local function forget(member, id)
  drop(member)
  drop('t' .. member:sub(#id + 2, #id + 9) .. id)
end

local expired = between('t', 't' .. pack('>d', now), ARGV[3])
for _, timer in ipairs(expired) do forget(first('i' .. timer:sub(10)), timer:sub(10)) end
reply[1] = #expired

local expires, latest = pack('>d', now + seconds), {}
for n = 4, #ARGV, 2 do
  local id, answer = ARGV[n], ARGV[n + 1]
  local member = latest[id] or first('i' .. id)
  if member and writes[member] == false then member = nil end
  local earlier = member and unpack_from('>d', member, #id + 2) > now and member:sub(#id + 10)
  local merged = earlier and union(earlier, answer) or answer
  local is_ours = not earlier or earlier:sub(1, HASH_BYTES) == answer:sub(1, HASH_BYTES)
  if is_ours and merged ~= earlier and answer:find('[^%z]', HASH_BYTES + 1) then
    if member then forget(member, id) end
    latest[id] = 'i' .. id .. expires .. merged
    store(latest[id])
    store('t' .. expires .. id)
  end
  reply[#reply + 1] = earlier or false
end
commit(true)
return reply
