-- The queue's rules: those of `sqlite/step.py`, under the same names.
-- ARGV: the name of a step, and its arguments and the shared constants in MessagePack, as is its answer.
local arguments, constants = decode(ARGV[2]), decode(ARGV[3])
local SLICE, MAX_ANSWER_BYTES, LEASE_RAN_OUT = unpack(constants)
local steps = {}

local function is_claimed(entry) return entry[STATE] >= CLAIMED and entry[STATE] < DELAYED end
local function up_to_now(letter) return between(letter, successor(letter .. sortable(now)), SLICE) end

local function unfinished()
  local count = -progress[ALL_HELD]
  for slot = 1, SCHEDULED do count = count + progress[TOTALS][slot] end
  return count
end

local function with_payloads(some)
  for _, entry in ipairs(some) do
    if entry[SIZE] > 0 then entry[PAYLOAD] = payload_member(entry):sub(10) end
  end
  return some
end

local function finish(entry, host, rules, settlement, n)
  host[DONE], host[SPENT] = host[DONE] + 1, host[SPENT] + (entry[VISIT] == 1 and 1 or 0)
  progress[ALL_DONE] = progress[ALL_DONE] + 1
  local seconds, factor = settlement.again[n] or -1, settlement.factors[n] or 0
  if factor > 0 then seconds = min(max(entry[INTERVAL] * factor, rules.revisit[1]), rules.revisit[2]) end
  if seconds < 0 then return delete(entry) end
  entry[VISIT], entry[INTERVAL], entry[ATTEMPTS], entry[ERROR] = entry[VISIT] + 1, seconds, 0, ''
  entry[SINCE] = now + seconds
  enter(entry, host, SCHEDULED, entry[SINCE])
end

local function release(entry, host, settlement, max_attempts)
  if not settlement.attempted then entry[ATTEMPTS] = entry[ATTEMPTS] - 1 end
  if settlement.error ~= '' then entry[ERROR], host[LAST_ERROR] = settlement.error, settlement.error end
  if settlement.pause > 0 then host[PAUSED_UNTIL] = max(host[PAUSED_UNTIL], now + settlement.pause) end
  if settlement.fail or (settlement.attempted and entry[ATTEMPTS] >= max_attempts) then
    enter(entry, host, FAILED)
  elseif settlement.seconds > 0 then
    entry[SINCE] = now + settlement.seconds
    enter(entry, host, DELAYED, entry[SINCE])
  else
    enter(entry, host, PENDING)
  end
end

local function settle(settlement, n, max_attempts)
  local action, number, token = settlement.action, unpack(settlement.ids[n])
  local entry, by_operator = load_entry(number), action == 'retry' or action == 'drop'
  if not entry or not (by_operator or (token ~= '' and token == entry[TOKEN])) then return false end
  local host = load_host(entry[HOST])
  local rules, payload = rules_of(host), settlement.payloads[n] or ''
  if action == 'extend' then
    local has_room = free_slots(host, rules) > 0 and (entry[VISIT] > 1 or budget_left(host, rules) > 0)
    if not (is_claimed(entry) or has_room) then return false end
    leave(entry, host)
    enter(entry, host, CLAIMED, now + settlement.seconds)
    return true
  end
  leave(entry, host)
  if by_operator and is_claimed(entry) or not by_operator and settlement.attempted then rest(host, rules, now) end
  if payload ~= '' then
    if entry[SIZE] > 0 then drop(payload_member(entry)) end
    store('p' .. sortable(number) .. payload)
    entry[SIZE] = #payload
    commit()
  end
  entry[TOKEN] = ''
  if action == 'done' then
    finish(entry, host, rules, settlement, n)
  elseif action == 'release' then
    release(entry, host, settlement, max_attempts)
  elseif action == 'retry' then
    entry[ATTEMPTS], entry[SINCE] = 0, now
    enter(entry, host, PENDING)
  else
    delete(entry)
    if host[DONE] == 0 and max(unpack(host[COUNTS])) == 0 then host[LAST_ERROR] = '' end
  end
  return true
end

local function review()
  if not progress[REVIEW] then return end
  local members = between('h' .. progress[REVIEW], 'i', SLICE)
  for _, member in ipairs(members) do progress[REVIEW] = touch(host_in(member))[NAME] end
  if #members < SLICE then progress[REVIEW] = false end
end

local function reap(max_attempts)
  commit()
  local leases, timers = up_to_now('l'), up_to_now('t')
  for _, expired in ipairs({leases, timers}) do
    for _, member in ipairs(expired) do
      local entry, state = load_entry(number_in(member)), PENDING
      local host = load_host(entry[HOST])
      leave(entry, host)
      if is_claimed(entry) then
        entry[ERROR], host[LAST_ERROR] = LEASE_RAN_OUT, LEASE_RAN_OUT
        rest(host, rules_of(host), entry[DUE])
        state = entry[ATTEMPTS] >= max_attempts and FAILED or PENDING
      end
      enter(entry, host, state)
    end
  end
  for _, member in ipairs(up_to_now('w')) do touch(load_host(member:sub(10))) end
  review()
  write()
  return #leases + #timers >= SLICE or progress[REVIEW]
end

local function choose(host, wanted)
  local rules = rules_of(host)
  wanted = max(min(wanted, free_slots(host, rules)), 0)
  local chosen, others = {}, {}
  for state, count in pairs({[PENDING] = max(min(wanted, budget_left(host, rules)), 0), [PENDING + REVISIT] = wanted}) do
    for n, found in ipairs(best(host, state, count + 1)) do table.insert(n <= count and chosen or others, found) end
  end
  table.sort(chosen, is_better)
  while #chosen > wanted do table.insert(others, table.remove(chosen)) end
  table.sort(others, is_better)
  return chosen, others[1]
end

local function claim(want)
  local taken, full, claims, size, fruitless = {}, #want.skip_hosts, {}, 0, 0
  for _, name in ipairs(want.skip_hosts) do taken[name] = want.max_per_host end
  while #claims < want.limit and fruitless < SLICE do
    local room, names = want.limit - #claims, {}
    for _, member in ipairs(under('r', room + full)) do
      local name = member:sub(22)
      if #names < room and (taken[name] or 0) < want.max_per_host then names[#names + 1] = name end
    end
    if #names == 0 then break end
    for _, name in ipairs(names) do
      local host = touch(load_host(name))
      local chosen, runner_up = choose(host, min(math.floor(room / #names), want.max_per_host - (taken[name] or 0)))
      if #chosen == 0 then fruitless = fruitless + 1 end
      for _, found in ipairs(chosen) do
        local entry = load_entry(found[2])
        size = size + #entry[URL] + entry[SIZE]
        if size > MAX_ANSWER_BYTES and #claims > 0 then
          write()
          return claims
        end
        progress[SERVED], host[ROUND] = max(progress[SERVED], host[ROUND]), 0
        leave(entry, host)
        entry[ATTEMPTS], entry[TOKEN] = entry[ATTEMPTS] + 1, want.token
        enter(entry, host, CLAIMED, now + want.lease_seconds)
        claims[#claims + 1] = entry
      end
      if runner_up then host[BEST_PRIORITY], host[BEST_NUMBER] = unpack(runner_up) end
      taken[name] = (taken[name] or 0) + #chosen
      if taken[name] >= want.max_per_host then full = full + 1 end
    end
    write()
  end
  return claims
end

local function next_due_seconds()
  if first('r') then return 0 end
  local due = huge
  for _, letter in ipairs({'t', 'w'}) do
    local member = first(letter)
    if member then due = min(due, (unpack_from('>d', member, 2))) end
  end
  return due < huge and max(due - now, 0) or nil
end

local function oldest()
  if unfinished() == 0 then return nil end
  for _, count in ipairs({1, SLICE}) do
    local members = between(progress[FLOOR], 'b', count)
    for _, member in ipairs(members) do
      local entry = load_entry(number_in(member))
      local host = load_host(entry[HOST])
      if is_claimed(entry) or not holds(host, rules_of(host), entry[STATE]) then return entry[SINCE] end
      progress[FLOOR] = member .. '\0'
    end
    if #members < count then return nil end
  end
  return (unpack_from('>d', progress[FLOOR], 2))
end

local function change_hosts(changes, name_field, change)
  local function defaults()
    local rules = rules_of(blank_host(''))
    return encode({rules.delay, rules.slots or 0, rules.budget or -1, rules.paused, rules.paused_until})
  end
  local before = defaults()
  for _, each in ipairs(changes) do change(touch(load_host(each[name_field])), each) end
  usual_rules = nil
  if defaults() ~= before then progress[REVIEW] = '' end
end

function steps.put(some)
  before_bits(some)
  return true
end

function steps.exchange(settlements, wants, max_attempts)
  local settled, claims = {}, {}
  for s, settlement in ipairs(settlements) do
    settled[s] = {}
    for n = 1, #settlement.ids do settled[s][n] = settle(settlement, n, max_attempts) end
  end
  if #wants == 0 then
    write()
    return {settled, claims, 0}
  end
  local is_behind = reap(max_attempts)
  for w, want in ipairs(wants) do claims[w] = with_payloads(claim(want)) end
  if is_behind then return {settled, claims, max(unfinished(), 1), 0} end
  return {settled, claims, unfinished(), next_due_seconds()}
end

function steps.totals(max_attempts)
  reap(max_attempts)
  local since = oldest()
  write()
  return {now, progress[TOTALS], progress[ALL_HELD], progress[ALL_DONE], since}
end

function steps.scan(state, name, priority, number, one_host, payloads)
  local from, to = 'e' .. sortable(number + 1), 'f'
  if state then
    from = places(state, name) .. rank(priority, number) .. '\0'
    to = successor(one_host and places(state, name) or pack('>c1B', 's', state))
  end
  local members, found, size = between(from, to, SLICE), {}, 0
  for n, member in ipairs(members) do
    local entry = state and load_entry(number_in(member)) or entry_in(member)
    size = size + #entry[URL] + entry[SIZE]
    if payloads and n > 1 and size > MAX_ANSWER_BYTES then break end
    found[n] = entry
  end
  return {payloads and with_payloads(found) or found, #found == #members and #found < SLICE}
end

function steps.numbered(numbers)
  local found = {}
  for _, number in ipairs(numbers) do found[#found + 1] = load_entry(number) end
  return with_payloads(found)
end

function steps.find(keys)
  local found = {}
  for _, key in ipairs(keys) do
    for _, member in ipairs(under('k' .. key, SLICE)) do found[#found + 1] = load_entry(number_in(member)) end
  end
  return found
end

function steps.hosts(names)
  for n, name in ipairs(names) do names[n] = load_host(name) end
  return names
end

function steps.hosts_after(name)
  local found = between(name and 'h' .. name .. '\1' or 'h', 'i', SLICE)
  for n, member in ipairs(found) do found[n] = host_in(member) end
  return found
end

function steps.edit(edits)
  change_hosts(edits, 'name', edit_host)
  review()
  write()
  return progress[REVIEW] ~= false
end

function steps.take_over(records)
  change_hosts(records, NAME, function(host, saved)
    progress[ALL_DONE] = progress[ALL_DONE] + max(saved[DONE] - host[DONE], 0)
    take_over(host, saved)
  end)
  write(true)
  return true
end

function steps.block(added, lifted, stamp)
  local old = first('m')
  call('ZREM', SET, old or 'm')
  for _, block in ipairs(added) do call('ZADD', SET, '0', 'b' .. block) end
  for _, block in ipairs(lifted) do call('ZREM', SET, 'b' .. block) end
  return call('ZADD', SET, '0', 'm' .. stamp)
end

-- Takes in rows of the shards' logs, unless another server has moved a shard's cursor meanwhile.
function steps.learn(lessons)
  local learnt = {}
  for n, lesson in ipairs(lessons) do
    local shard, from, to, rows = unpack(lesson)
    local cursor = first('c' .. shard)
    learnt[n] = from == (cursor and cursor:sub(#shard + 2) or '')
    if learnt[n] then
      if cursor then drop(cursor) end
      store('c' .. shard .. to)
      for _, row in ipairs(rows) do
        if not first('x' .. shard .. row[1]) then
          admit(row[2], shard .. row[1])
          commit()  -- One log may hold an entry twice.
        end
      end
    end
  end
  write()
  return learnt
end

return encode(steps[ARGV[1]](unpack(arguments)))
