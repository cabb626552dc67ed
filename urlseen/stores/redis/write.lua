-- Applies changes to one partition if every condition holds. Otherwise it returns the names of those that fail.
-- KEYS: its values, its marks, and on a single Redis the inbox.
-- ARGV: whether it fills; the stamp; a row of visits as its name's start, its count, its tail and its value; and
-- then seven lists, each after its length: keys with their versions, tickets, values to set, values to delete,
-- marks to add, marks to remove, and counters with their increments.
local VALUES, MARKS, INBOX = KEYS[1], KEYS[2], KEYS[3]
local call, AT_ONCE = redis.call, 2000 -- unpack() stops at 7,999 values.

local lists, at = {}, 7
for n = 1, 7 do
  lists[n] = {at + 1, at + ARGV[at]}
  at = lists[n][2] + 1
end

local function send(name, key, list)
  for first = list[1], list[2], AT_ONCE do
    call(name, key, unpack(ARGV, first, math.min(first + AT_ONCE - 1, list[2])))
  end
end

local marker, stamp = unpack(call('HMGET', VALUES, '#', '#stamp'))
if not marker or call('EXISTS', MARKS) == 0 then return redis.error_reply('URLSEEN_LOST queue') end

local failed = {}
for first = lists[1][1], lists[1][2], AT_ONCE do
  local keys = {}
  for n = first, math.min(first + AT_ONCE - 1, lists[1][2]), 2 do keys[#keys + 1] = ARGV[n] end
  for n, value in ipairs(call('HMGET', VALUES, unpack(keys))) do
    if (value and value:sub(1, 8) or '') ~= ARGV[first + 2 * n - 1] then failed[#failed + 1] = keys[n] end
  end
end
-- A single Redis takes a ticket out of its inbox. A Cluster, whose inbox is elsewhere, keeps it as a mark.
for n = lists[2][1], lists[2][2] do
  local is_taken
  if INBOX then is_taken = call('HEXISTS', INBOX, ARGV[n]) == 0 else is_taken = call('ZSCORE', MARKS, ARGV[n]) end
  if is_taken then failed[#failed + 1] = ARGV[n] end
end
if #failed > 0 then return failed end

-- A full Redis refuses a script only at its first write, and never refuses a removal.
if ARGV[1] == '0' then call('HDEL', VALUES, '') end
if INBOX then send('HDEL', INBOX, lists[2]) end
call('HSET', VALUES, '#stamp', tonumber(ARGV[2]) > tonumber(stamp or 0) and ARGV[2] or stamp or 0)
send('HSET', VALUES, lists[3])
send('HDEL', VALUES, lists[4])
send('ZREM', MARKS, lists[6])
send('ZADD', MARKS, lists[5])
for n = lists[7][1], lists[7][2], 2 do call('HINCRBY', VALUES, ARGV[n], ARGV[n + 1]) end
if ARGV[4] ~= '0' then
  local name = ARGV[3] .. struct.pack('>d', call('HINCRBY', VALUES, '#logged', ARGV[4])) .. ARGV[5]
  call('HSET', VALUES, name, ARGV[6])
  call('ZADD', MARKS, 0, name)
end
return failed
