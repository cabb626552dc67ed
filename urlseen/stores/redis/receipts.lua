-- All receipts are one sorted set, ordered by text: by id, and again by the time when they expire.
local SET = KEYS[1]
local call, pack, unpack_from = redis.call, struct.pack, struct.unpack
local MEMBERS_A_CALL = 2000  -- unpack() stops at 7,999 values.

local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6

local function successor(prefix)
  local last = #prefix
  while prefix:byte(last) == 255 do last = last - 1 end
  return prefix:sub(1, last - 1) .. string.char(prefix:byte(last) + 1)
end

local function between(from, to, count) return call('ZRANGEBYLEX', SET, '[' .. from, '(' .. to, 'LIMIT', '0', count) end
local function under(prefix, count) return between(prefix, successor(prefix), count) end
local function first(prefix) return under(prefix, '1')[1] end

-- Only absent members are stored and only present ones dropped, so one after the other cancels out.
local writes = {}
local function store(member) if writes[member] == false then writes[member] = nil else writes[member] = true end end
local function drop(member) if writes[member] then writes[member] = nil else writes[member] = false end end

local function send(name, values)
  for start = 1, #values, MEMBERS_A_CALL do
    call(name, SET, unpack(values, start, math.min(start + MEMBERS_A_CALL - 1, #values)))
  end
end

local function commit()
  local stored, dropped, count = {}, {}, 0
  for member, is_stored in pairs(writes) do
    if is_stored then
      stored[count + 1], stored[count + 2], count = '0', member, count + 2
    else
      dropped[#dropped + 1] = member
    end
  end
  writes = {}
  send('ZADD', stored) -- First, since a full Redis refuses a script only at its first write.
  send('ZREM', dropped)
end

-- The member that starts with # is made with the set, and tells an empty one from a lost one.
local head = first('#')
if not head then return redis.error_reply('URLSEEN_LOST queue') end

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
commit()
return reply
