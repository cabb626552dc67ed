-- Adds or removes keys in one shard of one layer. ARGV: the action, bits in a cell, and the items, each
-- {its segment's place in KEYS, ten offsets, its value for before_bits or false}.
-- Returns the marker, then for each item whether the layer held it.
local action, counting, items = ARGV[1], ARGV[2] ~= '1', cmsgpack.unpack(ARGV[3])
local cell, FULL = 'u' .. ARGV[2], 15

local markers, marker = {}, nil
for _, item in ipairs(items) do
  markers[item[1]] = markers[item[1]] or redis.call('BITFIELD_RO', KEYS[item[1]], 'GET', 'i64', '0')[1]
  marker = markers[item[1]]
  if marker == 0 then return {0} end
end

local function value(key, offset)
  if not counting then return redis.call('GETBIT', key, offset) end
  return redis.call('BITFIELD_RO', key, 'GET', cell, offset)[1]
end

local function holds(key, offsets)
  for n = 1, #offsets do
    if value(key, offsets[n]) == 0 then return false end
  end
  return true
end

local raise = {'BITFIELD', '', 'OVERFLOW', 'SAT'}
for n = 1, 10 do
  raise[4 * n + 1], raise[4 * n + 2], raise[4 * n + 3], raise[4 * n + 4] = counting and 'INCRBY' or 'SET', cell, '', '1'
end

local function add(key, offsets)
  raise[2] = key
  for n = 1, #offsets do raise[4 * n + 3] = offsets[n] end
  redis.call(unpack(raise))
end

local function remove(key, offsets)
  for _, offset in ipairs(offsets) do
    -- A full counter has lost count, so it stays full.
    if value(key, offset) < FULL then redis.call('BITFIELD', key, 'OVERFLOW', 'SAT', 'INCRBY', cell, offset, '-1') end
  end
end

local reply, new, values = {marker}, {}, {}
for n, item in ipairs(items) do
  local held = holds(KEYS[item[1]], item[2])
  if action == 'add' and not held then
    new[#new + 1], values[#values + 1] = item, item[3] or nil
  elseif action == 'remove' and held then
    remove(KEYS[item[1]], item[2])
  end
  reply[n + 1] = held and 1 or 0
end
if #values > 0 then before_bits(values) end
for _, item in ipairs(new) do add(KEYS[item[1]], item[2]) end
return reply
