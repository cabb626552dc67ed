-- The queue's members, and how entries and hosts enter and leave them. See docs/formats/redis.md.
local KEY, URL, HOST, PAYLOAD, PRIORITY, SINCE, ATTEMPTS, STATE, ERROR = 1, 2, 3, 4, 5, 6, 7, 8, 9
local NUMBER, TOKEN, DUE, VISIT, INTERVAL, TICKET, SIZE, ORIGIN = 10, 11, 12, 13, 14, 15, 16, 17
local LAST_NUMBER, SERVED, TOTALS, ALL_HELD, ALL_DONE, FLOOR, REVIEW = 1, 2, 3, 4, 5, 6, 7
local TOP_PRIORITY, DEFAULTS = 2147483648, '*'

local progress = #head > 1 and decode(head:sub(2)) or {0, 0, {0, 0, 0, 0, 0, 0, 0, 0}, 0, 0, 'a', false}
local entries, entry_members, hosts, host_members, touched = {}, {}, {}, {}, {}

-- Big-endian doubles that are not negative sort as text.
local function sortable(value) return pack('>d', value) end
local function rank(priority, number) return pack('>I4d', TOP_PRIORITY - priority, number) end
local function places(state, name) return pack('>c1Bs', 's', state, name) end
local function number_in(member) return (unpack_from('>d', member, #member - 7)) end
local function key_member(entry) return pack('>c1c0sd', 'k', entry[KEY], entry[TICKET], entry[NUMBER]) end

local function entry_in(member)
  local entry = decode(member:sub(10))
  entries[entry[NUMBER]], entry_members[entry] = entry, member
  return entry
end

local function load_entry(number)
  if entries[number] ~= nil then return entries[number] end
  local member = first('e' .. sortable(number))
  return member and entry_in(member)
end

local function payload_member(entry) return first('p' .. sortable(entry[NUMBER])) end

local function host_in(member)
  local name, start = unpack_from('s', member, 2)
  if not hosts[name] then
    hosts[name], host_members[name] = decode(member:sub(start)), member
  end
  return hosts[name]
end

local function load_host(name)
  if not hosts[name] then
    local member = first('h' .. name .. '\0')
    hosts[name] = member and host_in(member) or blank_host(name)
  end
  return hosts[name]
end

local usual_rules
local function rules_of(host)
  if next(host[OWN]) or next(host[SUGGESTED]) or host[PAUSED_UNTIL] > 0 then return rules_under(host, load_host(DEFAULTS)) end
  usual_rules = usual_rules or rules_under(host, load_host(DEFAULTS))
  return usual_rules
end

local function turn_member(host)
  if host[ROUND] > 0 then
    return pack('>c1dI4dc0', 'r', host[ROUND], TOP_PRIORITY - host[BEST_PRIORITY], host[BEST_NUMBER], host[NAME])
  end
  return host[WAKE] > 0 and 'w' .. sortable(host[WAKE]) .. host[NAME]
end

-- Call it before any change to a host, which is then placed anew at the next write.
local function touch(host)
  if not touched[host] then
    touched[host] = true
    local turn = turn_member(host)
    if turn then drop(turn) end
  end
  return host
end

-- Applies `store` or `drop` to the members that depend on an entry's state.
local function index(entry, write)
  local state, number = entry[STATE], entry[NUMBER]
  write(entry_members[entry])
  write(pack('>c1BsI4d', 's', state, entry[HOST], TOP_PRIORITY - entry[PRIORITY], number))
  if state < DELAYED then write(pack('>c1dd', 'a', entry[SINCE], number)) end
  if state >= CLAIMED and state < FAILED then write(pack('>c1dd', state < DELAYED and 'l' or 't', entry[DUE], number)) end
end

local function enter(entry, host, state, due)
  state = state + (entry[VISIT] > 1 and state < SCHEDULED and REVISIT or 0)
  local counts, priority, number = touch(host)[COUNTS], entry[PRIORITY], entry[NUMBER]
  if state < CLAIMED and (counts[PENDING + 1] + counts[PENDING + REVISIT + 1] == 0 or host[BEST_NUMBER] > 0
      and (priority > host[BEST_PRIORITY] or priority == host[BEST_PRIORITY] and number < host[BEST_NUMBER])) then
    host[BEST_PRIORITY], host[BEST_NUMBER] = priority, number
  end
  if #progress[FLOOR] > 1 and state < DELAYED and entry[SINCE] <= unpack_from('>d', progress[FLOOR], 2) then
    progress[FLOOR] = 'a' .. sortable(entry[SINCE])
  end
  entry[STATE], entry[DUE] = state, due or 0
  entry_members[entry] = 'e' .. sortable(number) .. encode(entry)
  index(entry, store)
  counts[state + 1], progress[TOTALS][state + 1] = counts[state + 1] + 1, progress[TOTALS][state + 1] + 1
end

-- Call it before any change to an entry, and then `enter` or `delete`.
local function leave(entry, host)
  local counts, slot = touch(host)[COUNTS], entry[STATE] + 1
  index(entry, drop)
  counts[slot], progress[TOTALS][slot] = counts[slot] - 1, progress[TOTALS][slot] - 1
  if host[BEST_NUMBER] == entry[NUMBER] then host[BEST_NUMBER] = 0 end
end

local function delete(entry)
  entries[entry[NUMBER]] = false
  drop(key_member(entry))
  if entry[SIZE] > 0 then drop(payload_member(entry)) end
  if entry[ORIGIN] then store('x' .. entry[ORIGIN]) end
end

-- Returns a host's best pending entries in one state, each as {priority, number}.
local function best(host, state, count)
  local found = host[COUNTS][state + 1] > 0 and under(places(state, host[NAME]), count) or {}
  for n, member in ipairs(found) do
    local below_top, number = unpack_from('>I4d', member, #member - 11)
    found[n] = {TOP_PRIORITY - below_top, number}
  end
  return found
end

local function is_better(one, other) return one[1] > other[1] or one[1] == other[1] and one[2] < other[2] end

local function write(is_filling)
  commit(is_filling)
  for host in pairs(touched) do
    local held, name = host[HELD], host[NAME]
    place(host, rules_of(host), progress[SERVED] + 1)
    progress[ALL_HELD] = progress[ALL_HELD] + host[HELD] - held
    if host[HELD] < held then progress[FLOOR] = 'a' end
    if host[ROUND] > 0 and host[BEST_NUMBER] == 0 then
      local one, other = best(host, PENDING, '1')[1], best(host, PENDING + REVISIT, '1')[1]
      host[BEST_PRIORITY], host[BEST_NUMBER] = unpack(one and (not other or is_better(one, other)) and one or other)
    end
    if host_members[name] then drop(host_members[name]) end
    host_members[name] = not is_blank(host) and 'h' .. name .. '\0' .. encode(host)
    if host_members[name] then store(host_members[name]) end
    local turn = turn_member(host)
    if turn then store(turn) end
  end
  touched = {}
  drop(head)
  head = '#' .. encode(progress)
  store(head)
  commit(is_filling)
end

-- Queues an entry, unless it is here already: a retry, a lost race and a log that is read twice all repeat one.
local function admit(entry, origin)
  local twin = first('k' .. entry[KEY] .. entry[TICKET] .. '\0')
  local old = twin and load_entry(number_in(twin))
  if old then
    if origin and origin ~= old[ORIGIN] then
      if old[ORIGIN] then store('x' .. old[ORIGIN]) end
      drop(entry_members[old])
      old[ORIGIN] = origin
      entry_members[old] = 'e' .. sortable(old[NUMBER]) .. encode(old)
      store(entry_members[old])
    end
    return
  end
  if entry[NUMBER] == 0 or load_entry(entry[NUMBER]) then entry[NUMBER] = progress[LAST_NUMBER] + 1 end
  progress[LAST_NUMBER], entries[entry[NUMBER]] = max(progress[LAST_NUMBER], entry[NUMBER]), entry
  local state, due = entry[STATE], entry[DUE]
  if entry[SINCE] == 0 then
    entry[SINCE] = now + due
    if due > 0 then state, due = DELAYED, now + due end
  end
  if entry[SIZE] > 0 then store('p' .. sortable(entry[NUMBER]) .. entry[PAYLOAD]) end
  entry[PAYLOAD], entry[ORIGIN] = '', origin
  store(key_member(entry))
  enter(entry, load_host(entry[HOST]), state < SCHEDULED and state - state % 2 or state, due)
end

-- cells.lua calls it with the entries of the new URLs.
local function before_bits(arrivals)
  for _, entry in ipairs(arrivals) do admit(entry) end
  write(true)
end

