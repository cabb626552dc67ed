-- The queue's steps on one shard, after shard.lua. tables.py has the same steps for SQLite.
-- ARGV: the step's name, and its arguments as one MessagePack array.
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local REAPED_AT_ONCE = 1000
local steps = {}

local function move(entry, state, due)
  leave(entry)
  enter(entry, state, due)
end

local function delete(entry)
  leave(entry)
  call('HDEL', ENTRIES, entry[KEY])
end

local function due_in(key) return call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, REAPED_AT_ONCE) end

local function reap(max_attempts, lease_ran_out)
  for _, key in ipairs(due_in(DELAYED)) do move(load(key), 'pending') end
  for _, key in ipairs(due_in(CLAIMED)) do
    local entry = load(key)
    entry[ERROR] = lease_ran_out
    move(entry, entry[ATTEMPTS] >= max_attempts and 'failed' or 'pending')
  end
end

local function next_hosts(demand, room)
  local full, found = 0, {}
  for _, count in pairs(demand.taken) do
    if count >= demand.max_per_host then full = full + 1 end
  end
  for _, turn in ipairs(call('ZRANGE', TURNS, 0, room + full - 1)) do
    local host = turn:sub(ROUND_DIGITS + RANK_DIGITS + 1)
    if #found < room and (demand.taken[host] or 0) < demand.max_per_host then found[#found + 1] = {host, turn} end
  end
  return found
end

local function serve(demand, host, turn, share, claimed)
  local wanted = math.min(share, demand.max_per_host - (demand.taken[host] or 0))
  local best = call('ZRANGE', PENDING, '[' .. host .. ' ', '(' .. host .. '!', 'BYLEX', 'LIMIT', 0, wanted + 1)
  local due = tostring(now + demand.lease_seconds)
  for n = 1, math.min(wanted, #best) do
    call('ZREM', PENDING, best[n])
    local entry = load(best[n]:sub(#host + 2 + RANK_DIGITS))
    entry[ATTEMPTS], entry[TOKEN], entry[STATE] = entry[ATTEMPTS] + 1, demand.token, 'claimed'
    claimed[#claimed + 1] = cmsgpack.pack(entry)
    call('HSET', ENTRIES, entry[KEY], claimed[#claimed])
    call('ZADD', CLAIMED, due, entry[KEY])
  end
  demand.taken[host] = (demand.taken[host] or 0) + wanted
  round = math.max(round, tonumber(turn:sub(1, ROUND_DIGITS)))
  local left = best[wanted + 1]
  set_turn(host, turn, left and string.format('%016d', round + 1) .. left:sub(#host + 2, #host + 1 + RANK_DIGITS))
end

function steps.put(entries)
  for _, entry in ipairs(entries) do before_bits(entry) end
end

function steps.claim(demand)
  local claimed = {}
  while #claimed < demand.limit do
    local room = demand.limit - #claimed
    local hosts = next_hosts(demand, room)
    if #hosts == 0 then break end
    for _, host in ipairs(hosts) do serve(demand, host[1], host[2], math.floor(room / #hosts), claimed) end
    call('HSET', ENTRIES, '#round', round)
  end
  return claimed
end

local function release(entry, outcome, max_attempts)
  if not outcome.attempted then entry[ATTEMPTS] = entry[ATTEMPTS] - 1 end
  if outcome.error ~= '' then entry[ERROR] = outcome.error end
  entry[TOKEN] = ''
  local is_spent = outcome.fail or (outcome.attempted and entry[ATTEMPTS] >= max_attempts)
  move(entry, is_spent and 'failed' or outcome.seconds > 0 and 'delayed' or 'pending', now + outcome.seconds)
end

function steps.settle(claims, outcome, max_attempts)
  local held = {}
  for n, claim in ipairs(claims) do
    local entry = load(claim[1])
    held[n] = entry and entry[TOKEN] == claim[2] and 1 or 0
    if held[n] == 1 then
      if outcome.action == 'done' then
        delete(entry)
      elseif outcome.action == 'extend' then
        move(entry, 'claimed', now + outcome.seconds)
      else
        release(entry, outcome, max_attempts)
      end
    end
  end
  return held
end

function steps.totals(max_attempts, lease_ran_out)
  reap(max_attempts, lease_ran_out)
  local oldest, turn = call('ZRANGE', OPEN, 0, 0)[1], call('ZRANGE', TURNS, 0, 0)[1]
  return {
    size(PENDING), size(DELAYED), size(CLAIMED), size(FAILED),
    oldest and tostring(load(oldest)[CREATED]) or '',
    turn and turn:sub(ROUND_DIGITS + 1, ROUND_DIGITS + RANK_DIGITS) or '',
  }
end

function steps.scan(after, count, failed_only)
  local found = {}
  for _, set in ipairs(failed_only and {FAILED} or {FAILED, OPEN}) do
    for _, key in ipairs(call('ZRANGE', set, after + 1, '+inf', 'BYSCORE', 'LIMIT', 0, count)) do
      found[#found + 1] = call('HGET', ENTRIES, key)
    end
  end
  return found
end

function steps.retry(keys)
  for _, key in ipairs(keys) do
    local entry = load(key)
    if entry then
      entry[ATTEMPTS], entry[TOKEN] = 0, ''
      move(entry, 'pending')
    end
  end
end

function steps.drop(keys)
  for _, key in ipairs(keys) do
    local entry = load(key)
    if entry then delete(entry) end
  end
end

function steps.check() end

-- Makes an empty shard, or a whole one of whatever entries are left.
function steps.rebuild()
  if is_whole() then return end
  call('HSETNX', ENTRIES, '#number', 0)
  call('HSETNX', ENTRIES, '#round', 0)
  call('DEL', OPEN, FAILED, PENDING, CLAIMED, DELAYED, TURNS, HOSTS)
  for _, key in ipairs(call('HKEYS', ENTRIES)) do
    local entry = load(key)
    if entry then enter(entry, entry[STATE] == 'failed' and 'failed' or 'pending') end
  end
end

return steps[ARGV[1]](unpack(cmsgpack.unpack(ARGV[2])))
