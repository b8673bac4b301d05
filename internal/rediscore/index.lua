-- Changes one shard of the due index, KEYS[1], as due.go describes.
--
-- hold KEY TOKEN SCORE KIND  adds a writer's hold, and returns it. KIND is new or old
-- take TOKEN KEY...          turns entries into holds that anyone may settle
-- settle (HOLD KEY SCORE)... removes holds, and lowers or adds the entries whose
--                            score is not empty
local index = KEYS[1]

-- A server at its memory limit lets a script add once it has begun to write.
if ARGV[1] ~= 'hold' or ARGV[5] ~= 'new' then redis.call('ZREM', index, '') end

if ARGV[1] == 'hold' then
  local hold = ARGV[2] .. ' ' .. redis.call('TIME')[1] .. ' ' .. ARGV[3]
  redis.call('ZADD', index, ARGV[4], hold)
  return hold
end

local spent = {''}
if ARGV[1] == 'take' then
  for i = 3, #ARGV do
    local score = redis.call('ZSCORE', index, ARGV[i])
    if score then
      redis.call('ZADD', index, score, ARGV[i] .. ' 0 ' .. ARGV[2])
      spent[#spent + 1] = ARGV[i]
    end
  end
else
  for i = 2, #ARGV, 3 do
    if ARGV[i + 2] ~= '' then
      local score = redis.call('ZSCORE', index, ARGV[i + 1])
      if not score or tonumber(score) > tonumber(ARGV[i + 2]) then
        redis.call('ZADD', index, ARGV[i + 2], ARGV[i + 1])
      end
    end
    spent[#spent + 1] = ARGV[i]
  end
end
-- Last, because in a migrating slot a key that has gone cannot be used again.
redis.call('ZREM', index, unpack(spent))
return ''
