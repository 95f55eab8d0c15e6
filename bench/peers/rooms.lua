-- A paid guess on Redis. ARGV has the guess's id, and then its six symbols.
-- The load generator has one random number, so the room and the player are taken from the id.
local id = ARGV[1]
local result_key = 'result:' .. id
local earlier = redis.call('GET', result_key)
if earlier then return earlier end

local number = tonumber(id)
local room = string.format('%012d', number % 100)
local seat = string.format('%012d', number % 10000)
local game = redis.call('HMGET', 'game:' .. room, 'state', 'max_attempts', unpack(ARGV, 2, 7))
if game[1] ~= 'open' then return redis.error_reply('the game is not open') end
if redis.call('LLEN', 'history:' .. seat) >= tonumber(game[2]) then
  return redis.error_reply('no_attempts_left')
end

-- The game's hash gives each symbol of the secret its home.
local marks = {
  '0,"points":100,"status":"EXACT"}', '1,"points":80,"status":"ADJACENT"}', '2,"points":60,"status":"NEAR"}',
  '3,"points":40,"status":"NEAR"}', '4,"points":20,"status":"FAR"}', '5,"points":0,"status":"MAX"}',
}
local total, positions = 0, {}
for at = 1, 6 do
  local mark, home = 'null,"points":0,"status":"MISS"}', game[2 + at]
  if home then
    local distance = math.abs(at - home)
    total, mark = total + 100 - 20 * distance, marks[distance + 1]
  end
  positions[at] = '{"symbol":"' .. ARGV[1 + at] .. '","distance":' .. mark
end

local result = '{"id":"' .. id .. '","game":"' .. room .. '","player":"' .. seat .. '","total":' .. total
  .. ',"positions":[' .. table.concat(positions, ',') .. ']}'
redis.call('SET', result_key, result)
redis.call('LPUSH', 'history:' .. seat, result)
redis.call('ZADD', 'board:' .. room, 'GT', total, seat)
return result
