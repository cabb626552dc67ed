-- The queue's steps on one shard, after shard.lua. tables.py has the same steps for SQLite.
-- ARGV: the step's name, and its arguments as one MessagePack array.
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local REAPED_AT_ONCE, REBUILT_AT_ONCE = 1000, 500
local steps = {put = before_bits}

local function after(seconds) return format('%.6f', now + seconds) end

local function move(entry, state, due)
  leave(entry)
  if roll(state) ~= roll(entry[STATE]) then
    drop(roll(entry[STATE]), entry[KEY])
    store(roll(state), entry[NUMBER], entry[KEY])
  end
  enter(entry, state, due)
end

local function delete(entry)
  leave(entry)
  drop(roll(entry[STATE]), entry[KEY])
  drop(ENTRIES, entry[KEY])
end

local function due_in(key) return load(call('ZRANGE', key, '-inf', after(0), 'BYSCORE', 'LIMIT', 0, REAPED_AT_ONCE)) end

local function reap(max_attempts, lease_ran_out)
  for _, entry in ipairs(due_in(DELAYED)) do move(entry, 'pending') end
  for _, entry in ipairs(due_in(CLAIMED)) do
    entry[ERROR] = lease_ran_out
    move(entry, entry[ATTEMPTS] >= max_attempts and 'failed' or 'pending')
  end
  commit()
end

local function next_hosts(demand, room)
  local full, hosts, turns = 0, {}, {}
  for _, count in pairs(demand.taken) do
    if count >= demand.max_per_host then full = full + 1 end
  end
  for _, turn in ipairs(call('ZRANGE', TURNS, 0, room + full - 1)) do
    local host = turn:sub(ROUND_DIGITS + RANK_DIGITS + 1)
    if #hosts < room and (demand.taken[host] or 0) < demand.max_per_host then
      hosts[#hosts + 1], turns[#turns + 1] = host, turn
    end
  end
  return hosts, turns
end

-- Takes a host's best entries off PENDING and adds their keys to `keys`. Its next turn is in the next round.
local function serve(demand, host, turn, share, keys)
  local wanted = math.min(share, demand.max_per_host - (demand.taken[host] or 0))
  local best = call('ZRANGE', PENDING, '[' .. host .. ' ', '(' .. host .. '!', 'BYLEX', 'LIMIT', '0', wanted + 1)
  for n = 1, math.min(wanted, #best) do
    drop(PENDING, best[n])
    keys[#keys + 1] = best[n]:sub(#host + 2 + RANK_DIGITS)
  end
  demand.taken[host] = (demand.taken[host] or 0) + wanted
  round = math.max(round, tonumber(turn:sub(1, ROUND_DIGITS)))
  local left = best[wanted + 1]
  set_turn(host, turn, left and round_after() .. left:sub(#host + 2, #host + 1 + RANK_DIGITS))
end

function steps.claim(demand)
  local keys = {}
  while #keys < demand.limit do
    local room = demand.limit - #keys
    local hosts, turns = next_hosts(demand, room)
    if #hosts == 0 then break end
    for n, host in ipairs(hosts) do serve(demand, host, turns[n], math.floor(room / #hosts), keys) end
    store(ENTRIES, '#round', format('%d', round))
    commit()
  end
  local claimed, due = load(keys), after(demand.lease_seconds)
  for n, entry in ipairs(claimed) do
    entry[ATTEMPTS], entry[TOKEN] = entry[ATTEMPTS] + 1, demand.token
    claimed[n] = enter(entry, 'claimed', due)
  end
  return claimed
end

local function release(entry, outcome, max_attempts, due)
  if not outcome.attempted then entry[ATTEMPTS] = entry[ATTEMPTS] - 1 end
  if outcome.error ~= '' then entry[ERROR] = outcome.error end
  entry[TOKEN] = ''
  local is_spent = outcome.fail or (outcome.attempted and entry[ATTEMPTS] >= max_attempts)
  move(entry, is_spent and 'failed' or outcome.seconds > 0 and 'delayed' or 'pending', due)
end

function steps.settle(claims, outcome, max_attempts)
  local held, due = {}, after(outcome.seconds)
  for n, entry in ipairs(load(column(claims, 1))) do
    held[n] = entry and entry[TOKEN] == claims[n][2] and 1 or 0
    if held[n] == 1 then
      if outcome.action == 'done' then
        delete(entry)
      elseif outcome.action == 'extend' then
        move(entry, 'claimed', due)
      else
        release(entry, outcome, max_attempts, due)
      end
    end
  end
  return held
end

function steps.totals(max_attempts, lease_ran_out)
  reap(max_attempts, lease_ran_out)
  local oldest, turn = load(call('ZRANGE', OPEN, 0, 0))[1], call('ZRANGE', TURNS, 0, 0)[1]
  return {
    size(PENDING), size(DELAYED), size(CLAIMED), size(FAILED),
    oldest and tostring(oldest[CREATED]) or '',
    turn and turn:sub(ROUND_DIGITS + 1, ROUND_DIGITS + RANK_DIGITS) or '',
  }
end

function steps.scan(last, count, failed_only)
  local keys = {}
  for _, set in ipairs(failed_only and {FAILED} or {FAILED, OPEN}) do
    for _, key in ipairs(call('ZRANGE', set, last + 1, '+inf', 'BYSCORE', 'LIMIT', 0, count)) do keys[#keys + 1] = key end
  end
  return call_with('HMGET', ENTRIES, keys)
end

function steps.retry(keys)
  for _, entry in ipairs(load(keys)) do
    if entry then
      entry[ATTEMPTS], entry[TOKEN] = 0, ''
      move(entry, 'pending')
    end
  end
end

function steps.drop(keys)
  for _, entry in ipairs(load(keys)) do
    if entry then delete(entry) end
  end
end

function steps.check() end

-- Makes an empty shard, or a whole one of whatever entries are left. Returns the cursor to go on from.
function steps.rebuild(cursor)
  if is_whole() then return '0' end
  if cursor == '0' then
    call('HSETNX', ENTRIES, '#number', 0)
    call('HSETNX', ENTRIES, '#round', 0)
    call('UNLINK', OPEN, FAILED, PENDING, CLAIMED, DELAYED, TURNS, HOSTS)
  end
  local next_cursor, fields = unpack(call('HSCAN', ENTRIES, cursor, 'COUNT', REBUILT_AT_ONCE))
  for n = 1, #fields, 2 do
    if fields[n]:sub(1, 1) ~= '#' then
      local entry = decode(fields[n + 1])
      admit(entry, entry[STATE] == 'failed' and 'failed' or 'pending')
    end
  end
  return next_cursor
end

local reply = steps[ARGV[1]](unpack(decode(ARGV[2])))
commit()
return reply
