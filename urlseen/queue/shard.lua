-- One shard of a queue: its keys, and how an entry enters and leaves each state.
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
local call = redis.call

local function size(key) return call('ZCARD', key) end

-- Redis evicts keys one by one and tells nobody, but then they no longer agree.
local function is_whole()
  local open, pending, turns = size(OPEN), size(PENDING), size(TURNS)
  return call('HLEN', ENTRIES) == 2 + open + size(FAILED) and open == pending + size(CLAIMED) + size(DELAYED)
    and turns == call('HLEN', HOSTS) and (pending == 0 or turns > 0)
end
if ARGV[1] ~= 'rebuild' and not is_whole() then return redis.error_reply('URLSEEN_LOST queue') end

local round = tonumber(call('HGET', ENTRIES, '#round') or 0)

local function rank(entry) return string.format('%010d%016d', TOP_PRIORITY - entry[PRIORITY], entry[NUMBER]) end
local function place(entry) return entry[HOST] .. ' ' .. rank(entry) .. entry[KEY] end

local function load(key)
  local packed = key:sub(1, 1) ~= '#' and call('HGET', ENTRIES, key)
  return packed and cmsgpack.unpack(packed)
end

local function set_turn(host, old, new)
  if old then call('ZREM', TURNS, old) end
  if new then
    call('ZADD', TURNS, '0', new .. host)
    call('HSET', HOSTS, host, new .. host)
  else
    call('HDEL', HOSTS, host)
  end
end

local function offer_turn(entry)
  local turn, its_rank = call('HGET', HOSTS, entry[HOST]), rank(entry)
  if not turn then
    set_turn(entry[HOST], nil, string.format('%016d', round + 1) .. its_rank)
  elseif its_rank < turn:sub(ROUND_DIGITS + 1, ROUND_DIGITS + RANK_DIGITS) then
    set_turn(entry[HOST], turn, turn:sub(1, ROUND_DIGITS) .. its_rank)
  end
end

local function enter(entry, state, due)
  entry[STATE] = state
  call('HSET', ENTRIES, entry[KEY], cmsgpack.pack(entry))
  call('ZADD', state == 'failed' and FAILED or OPEN, string.format('%d', entry[NUMBER]), entry[KEY])
  if state == 'pending' then
    call('ZADD', PENDING, '0', place(entry))
    offer_turn(entry)
  elseif state ~= 'failed' then
    call('ZADD', state == 'claimed' and CLAIMED or DELAYED, due, entry[KEY])
  end
end

-- A host left with nothing pending keeps its turn, and loses it when that comes.
local function leave(entry)
  local state = entry[STATE]
  call('ZREM', state == 'failed' and FAILED or OPEN, entry[KEY])
  if state == 'pending' then
    call('ZREM', PENDING, place(entry))
  elseif state ~= 'failed' then
    call('ZREM', state == 'claimed' and CLAIMED or DELAYED, entry[KEY])
  end
end

-- Queues an entry, unless it is unfinished here already. cells.lua calls it for each new URL.
local function before_bits(entry)
  entry[NUMBER] = call('HINCRBY', ENTRIES, '#number', '1')  -- First, as a full Redis refuses it.
  local old = load(entry[KEY])
  if old and old[STATE] ~= 'failed' then return end
  if old then leave(old) end
  enter(entry, entry[STATE])
end

