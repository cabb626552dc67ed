-- When a host may be fetched: the rules of `HostRecord`, under the same names. Counts are at state + 1.
local PENDING, CLAIMED, DELAYED, SCHEDULED, FAILED, REVISIT = 0, 2, 4, 6, 7, 1
local NAME, COUNTS, DONE, SPENT, HELD, LAST_ERROR, RESTS, PAUSED_UNTIL = 1, 2, 3, 4, 5, 6, 7, 8
local OWN, SUGGESTED, ROUND, BEST_PRIORITY, BEST_NUMBER, WAKE = 9, 10, 11, 12, 13, 14
local USUAL_REVISIT = {3600, 30 * 86400}
local NO_RULES = {delay = 0, paused = false, paused_until = 0, revisit = USUAL_REVISIT}
local min, max, huge = math.min, math.max, math.huge

local function blank_host(name) return {name, {0, 0, 0, 0, 0, 0, 0, 0}, 0, 0, 0, '', {}, 0, {}, {}, 0, 0, 0, 0} end
local function claimed(counts) return counts[CLAIMED + 1] + counts[CLAIMED + REVISIT + 1] end

local function rules_under(host, defaults)
  local layers = {host[OWN], host[SUGGESTED], defaults[OWN], defaults[SUGGESTED]}
  local paused_until, values = max(host[PAUSED_UNTIL], defaults[PAUSED_UNTIL]), nil
  for n = 4, 1, -1 do
    for name, value in pairs(layers[n]) do
      values = values or {}
      values[name] = value
    end
  end
  if not values and paused_until == 0 then return NO_RULES end
  values = values or {}
  local delay = host[OWN].delay_seconds or max(values.delay_seconds or 0, defaults[OWN].delay_seconds or 0)
  return {
    delay = delay, slots = values.max_claims or (delay > 0 and 1 or nil), budget = values.budget,
    paused = values.paused or false, paused_until = paused_until, revisit = values.revisit_seconds or USUAL_REVISIT,
  }
end

local function budget_left(host, rules)
  return rules.budget and rules.budget - host[SPENT] - host[COUNTS][CLAIMED + 1] or huge
end

local function holds(host, rules, state)
  return rules.paused or (state % 2 == 0 and budget_left(host, rules) <= 0)
end

local function free_slots(host, rules)
  if rules.paused or rules.paused_until > now then return 0 end
  if not rules.slots then return huge end
  local free = rules.slots - claimed(host[COUNTS])
  for _, ending in ipairs(host[RESTS]) do
    if ending > now then free = free - 1 end
  end
  return free
end

local function free_at(host, rules)
  if rules.paused then return nil end
  if not rules.slots then return rules.paused_until end
  local unclaimed, rests = rules.slots - claimed(host[COUNTS]), host[RESTS]
  return unclaimed > 0 and max(rules.paused_until, rests[#rests + 1 - unclaimed] or 0) or nil
end

local function rest(host, rules, start)
  if rules.delay > 0 then
    table.insert(host[RESTS], start + rules.delay)
    table.sort(host[RESTS])
  end
end

local function place(host, rules, next_round)
  local counts = host[COUNTS]
  if rules == NO_RULES and not host[RESTS][1] then  -- What the rest comes to for most hosts.
    local has_work = counts[PENDING + 1] + counts[PENDING + REVISIT + 1] > 0
    host[HELD], host[WAKE], host[ROUND] = 0, 0, has_work and (host[ROUND] > 0 and host[ROUND] or next_round) or 0
    return
  end
  local rests = {}
  for _, ending in ipairs(host[RESTS]) do
    if ending > now and rules.delay > 0 then rests[#rests + 1] = min(ending, now + rules.delay) end
  end
  local has_budget = budget_left(host, rules) > 0
  host[RESTS], host[HELD] = rests, has_budget and not rules.paused and 0 or counts[PENDING + 1] + counts[DELAYED + 1]
  if rules.paused then host[HELD] = host[HELD] + counts[PENDING + REVISIT + 1] + counts[DELAYED + REVISIT + 1] end
  local has_work = counts[PENDING + REVISIT + 1] > 0 or (has_budget and counts[PENDING + 1] > 0)
  local free = has_work and free_at(host, rules)
  if free and free <= now then
    host[ROUND], host[WAKE] = host[ROUND] > 0 and host[ROUND] or next_round, 0
  else
    host[ROUND], host[WAKE] = 0, free or 0
  end
end

local function edit_host(host, edit)
  local values = host[edit.suggested and SUGGESTED or OWN]
  for name, value in pairs(edit.values) do values[name] = value end
  for _, name in ipairs(edit.cleared) do values[name] = nil end
  if edit.pause >= 0 then
    local ending = edit.pause > 0 and now + edit.pause or 0
    host[PAUSED_UNTIL] = edit.suggested and max(host[PAUSED_UNTIL], ending) or ending
  end
end

local function take_over(host, saved)
  for _, field in ipairs({DONE, SPENT, PAUSED_UNTIL}) do host[field] = max(host[field], saved[field]) end
  for _, field in ipairs({LAST_ERROR, RESTS}) do host[field] = #saved[field] > 0 and saved[field] or host[field] end
  for _, field in ipairs({OWN, SUGGESTED}) do
    for name, value in pairs(host[field]) do saved[field][name] = value end
    host[field] = saved[field]
  end
end

local function is_blank(host)
  local has_settings = next(host[OWN]) or next(host[SUGGESTED]) or host[PAUSED_UNTIL] > now
  return not (host[DONE] > 0 or max(unpack(host[COUNTS])) > 0 or host[RESTS][1] or host[LAST_ERROR] ~= '' or has_settings)
end

