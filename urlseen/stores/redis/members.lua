-- One sorted set, ordered by text and used as a table of keys and values. Being one key, it is kept, moved,
-- evicted and rolled back as a whole. Writes gather here: a command with many members costs far less.
local SET = KEYS[1]
local call, encode, decode, pack, unpack_from = redis.call, cmsgpack.pack, cmsgpack.unpack, struct.pack, struct.unpack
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

-- A full Redis refuses a script only at its first write, and never refuses a removal. So what fills it
-- adds first, and what drains it removes first.
local function commit(is_filling)
  local stored, dropped, count = {}, {}, 0
  for member, is_stored in pairs(writes) do
    if is_stored then
      stored[count + 1], stored[count + 2], count = '0', member, count + 2
    else
      dropped[#dropped + 1] = member
    end
  end
  writes = {}
  if is_filling then send('ZADD', stored) end
  send('ZREM', dropped)
  if not is_filling then send('ZADD', stored) end
end

-- The member that starts with # is made with the set, and tells an empty one from a lost one.
local head = first('#')
if not head then return redis.error_reply('URLSEEN_LOST queue') end

