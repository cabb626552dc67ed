-- One shard of a queue: its keys, and how an entry enters and leaves each state.
-- Writes wait for commit(), because a command with many members costs far less than many commands.
local ENTRIES = KEYS[1]  -- hash: key -> entry; also the last number, and the round being served
local OPEN = KEYS[2]     -- sorted set: unfinished entries by number
local FAILED = KEYS[3]   -- sorted set: failed entries by number
local PENDING = KEYS[4]  -- sorted by text: host, space, rank, key
local CLAIMED = KEYS[5]  -- sorted set: by the end of the lease
local DELAYED = KEYS[6]  -- sorted set: by the end of the delay
local TURNS = KEYS[7]    -- sorted by text: round, rank of the host's best entry, host
local HOSTS = KEYS[8]    -- hash: host -> its member of TURNS

local KEY, HOST, PRIORITY, CREATED, ATTEMPTS, STATE, ERROR, NUMBER, TOKEN = 1, 3, 5, 6, 7, 8, 9, 10, 11
local TOP_PRIORITY, ROUND_DIGITS, RANK_DIGITS = 2147483647, 16, 26
local IS_HASH, TIMED = {[ENTRIES] = true, [HOSTS] = true}, {claimed = CLAIMED, delayed = DELAYED}
local ARGUMENTS_A_CALL = 4000  -- unpack() stops at 7,999.
local call, format, encode, decode = redis.call, string.format, cmsgpack.pack, cmsgpack.unpack

local function size(key) return call('ZCARD', key) end

-- Redis evicts keys one by one and tells nobody, but then they no longer agree.
local function is_whole()
  local open, pending, turns = size(OPEN), size(PENDING), size(TURNS)
  return call('HLEN', ENTRIES) == 2 + open + size(FAILED) and open == pending + size(CLAIMED) + size(DELAYED)
    and turns == call('HLEN', HOSTS) and (pending == 0 or turns > 0)
end
if ARGV[1] ~= 'rebuild' and not is_whole() then return redis.error_reply('URLSEEN_LOST queue') end

local round = tonumber(call('HGET', ENTRIES, '#round') or 0)

local function call_with(name, key, arguments)
  local values = {}
  for first = 1, #arguments, ARGUMENTS_A_CALL do
    local reply = call(name, key, unpack(arguments, first, math.min(first + ARGUMENTS_A_CALL - 1, #arguments)))
    if name == 'HMGET' then
      for n = 1, #reply do values[first + n - 1] = reply[n] end
    end
  end
  return values
end

-- Returns the entry of each key, or false.
local function load(keys)
  local entries = call_with('HMGET', ENTRIES, keys)
  for n = 1, #entries do entries[n] = entries[n] and decode(entries[n]) end
  return entries
end

local function column(rows, field)
  local values = {}
  for n = 1, #rows do values[n] = rows[n][field] end
  return values
end

local dropped, stored, offered_hosts, best_ranks = {}, {}, {}, {}

local function drop(key, member)
  dropped[key] = dropped[key] or {}
  dropped[key][#dropped[key] + 1] = member
end

local function store(key, first, second)
  local list = stored[key] or {}
  local length = #list
  stored[key], list[length + 1], list[length + 2] = list, first, second
end

local function set_turn(host, old, new)
  if old then drop(TURNS, old) end
  if new then
    store(TURNS, '0', new .. host)
    store(HOSTS, host, new .. host)
  else
    drop(HOSTS, host)
  end
end

local function round_after() return format('%016d', round + 1) end

local function commit()
  local next_round = round_after()
  for n, turn in ipairs(call_with('HMGET', HOSTS, offered_hosts)) do
    local host = offered_hosts[n]
    if not turn then
      set_turn(host, nil, next_round .. best_ranks[host])
    elseif best_ranks[host] < turn:sub(ROUND_DIGITS + 1, ROUND_DIGITS + RANK_DIGITS) then
      set_turn(host, turn, turn:sub(1, ROUND_DIGITS) .. best_ranks[host])
    end
  end
  -- Removals first: a full Redis allows those, and then the rest of the script, so workers can drain it.
  for key, members in pairs(dropped) do call_with(IS_HASH[key] and 'HDEL' or 'ZREM', key, members) end
  for key, members in pairs(stored) do call_with(IS_HASH[key] and 'HSET' or 'ZADD', key, members) end
  dropped, stored, offered_hosts, best_ranks = {}, {}, {}, {}
end

local function rank(entry) return format('%010d%016d', TOP_PRIORITY - entry[PRIORITY], entry[NUMBER]) end
local function roll(state) return state == 'failed' and FAILED or OPEN end

-- Returns the entry as it is stored.
local function enter(entry, state, due)
  entry[STATE] = state
  local packed = encode(entry)
  store(ENTRIES, entry[KEY], packed)
  if state == 'pending' then
    local host, its_rank = entry[HOST], rank(entry)
    local best = best_ranks[host]
    store(PENDING, '0', host .. ' ' .. its_rank .. entry[KEY])
    if not best then offered_hosts[#offered_hosts + 1] = host end
    if not best or its_rank < best then best_ranks[host] = its_rank end
  elseif TIMED[state] then
    store(TIMED[state], due, entry[KEY])
  end
  return packed
end

-- A host left with nothing pending keeps its turn, and loses it when that comes.
local function leave(entry)
  if entry[STATE] == 'pending' then
    drop(PENDING, entry[HOST] .. ' ' .. rank(entry) .. entry[KEY])
  elseif TIMED[entry[STATE]] then
    drop(TIMED[entry[STATE]], entry[KEY])
  end
end

local function admit(entry, state)
  store(roll(state), entry[NUMBER], entry[KEY])
  enter(entry, state)
end

-- Queues entries, but for those that are unfinished here already. cells.lua calls it with the new URLs'.
local function before_bits(entries)
  local number = call('HINCRBY', ENTRIES, '#number', #entries) - #entries  -- First, as a full Redis refuses it.
  local admitted = {}
  for n, old in ipairs(load(column(entries, KEY))) do
    local entry = entries[n]
    if not admitted[entry[KEY]] and (not old or old[STATE] == 'failed') then
      if old then drop(FAILED, old[KEY]) end
      admitted[entry[KEY]], entry[NUMBER] = true, number + n
      admit(entry, entry[STATE])
    end
  end
  commit()
end

