-- Applies a batch of compare-and-set writes. One write's failure is its own.
--
-- ARGV: the application's time in milliseconds; '1' if WAIT will follow; then,
-- for each write, its control string, envelope and time to live, as write.go
-- describes. scripts.go puts numbers in place of the names with a dollar sign.
-- KEYS: each write's record, followed by its index if the mode is $BESIDE.
-- Returns each write's status or error text, and then 1 if the replication
-- stream has grown.
local call, unpack, type = redis.pcall, struct.unpack, type
local now = tonumber(ARGV[1])
local changed = false

local function failure(reply)
  return type(reply) == 'table' and reply.err
end

-- A server at its memory limit refuses to add, until a script has begun to write.
-- Only growth is to be refused: a touch or an end must get through.
local full = false

local function overcome(reply, key)
  local err = failure(reply)
  if not err or not string.find(err, 'OOM') then return false end
  full = err
  call('ZREM', key, '') -- It removes nothing, but counts as a write.
  return true
end

-- Reports whether the record under key is shorter than size.
local function grows(key, size)
  local byte = call('GETRANGE', key, size - 1, size - 1)
  return type(byte) ~= 'string' or byte == ''
end

-- Runs a command that takes memory, which a full server allows if the record has size already.
local function add(key, size, ...)
  if full and grows(key, size) then return {err = full} end
  local reply = call(...)
  if overcome(reply, key) and not grows(key, size) then reply = call(...) end
  return reply
end

-- Reads an envelope's header alone. Returns a status if there is no readable
-- record, and otherwise false, its version, its expiry and its due time.
local function header(key)
  local head = call('GETRANGE', key, '0', '21') or '' -- Kvrocks gives nil for a missing key.
  if type(head) == 'table' then
    return string.find(head.err, 'WRONGTYPE') and $CORRUPT or head.err
  end
  if #head >= 16 then
    local magic, kind, version, expires = unpack('>BBc8I6', head)
    if magic == 245 and version ~= '\0\0\0\0\0\0\0\0' then
      if kind == 2 then return false, version, expires end
      if kind == 3 and #head == 22 then return false, version, expires, (unpack('>I6', head, 17)) end
    end
  elseif head == '' then
    local exists = call('EXISTS', key)
    return failure(exists) or exists == 0 and $NOT_FOUND or $CORRUPT
  end
  local magic, kind = string.byte(head, 1, 2)
  return magic == 245 and (kind or 0) > 3 and $FORMAT or $CORRUPT
end

local function apply(op, mode, want, control, key, index, value, size, ttl)
  local status, version, expires, due = header(key)
  if not status and expires ~= 0 and expires <= now then
    status, due = $NOT_FOUND, nil
    if op ~= $CREATE then
      local err = failure(call('DEL', key))
      if err then return err end
      changed = true
    end
  end
  if op == $CREATE then
    if status ~= $NOT_FOUND then return status or $EXISTS end
  elseif status then
    if op ~= $DELETE_ANY or status ~= $CORRUPT then return status end
  elseif version ~= want and op ~= $DELETE_ANY then
    return $CONFLICT
  end

  local stays_due = (due or mode ~= 0) and string.byte(value, 2) == 3
  if stays_due and (not due or unpack('>I6', value, 17) < due) then
    -- The index entry would be missing or late.
    if mode == $ASK then return $NEEDS_HOLD end
    local number = unpack('>I6', control, 11)
    if mode == $HELD then
      local time = call('TIME')
      if failure(time) then return time.err end
      if tonumber(time[1]) > number then return $LATE end
    else
      local member = string.sub(control, 17)
      local score = call('ZSCORE', index, member)
      if failure(score) then return score.err end
      if not score or tonumber(score) > number then
        local err = failure(add(key, size, 'ZADD', index, number, member))
        if err then return err end
      end
    end
  end

  local reply
  if value == '' then
    reply = call('DEL', key)
    if reply == 0 then return $DONE end
  elseif ttl == '' then
    reply = add(key, size, 'SET', key, value)
  else
    reply = add(key, size, 'SET', key, value, 'PX', ttl)
  end
  if type(reply) == 'table' and reply.err then return reply.err end
  changed = true
  if due and not stays_due then
    if mode ~= $BESIDE then return $DONE_UNDUE end
    call('ZREM', index, string.sub(control, 17))
  end
  return $DONE
end

local results, n, k = {}, 0, 1
for i = 3, #ARGV, 3 do
  local control = ARGV[i]
  local op, mode, want = unpack('BBc8', control)
  local size = #ARGV[i + 1]
  if mode >= $UPKEEP then mode, size = mode - $UPKEEP, math.max(size - $SMALL_GROWTH, 1) end
  n = n + 1
  results[n] = apply(op, mode, want, control, KEYS[k], KEYS[k + 1], ARGV[i + 1], size, ARGV[i + 2])
  k = k + (mode == $BESIDE and 2 or 1)
end

if not changed then
  -- A write that alters nothing unmasks a replica, whose answers may be stale.
  -- APPEND also replicates, without which WAIT would not wait for earlier writes.
  local key, reply = KEYS[1]
  if ARGV[2] == '1' then
    local existed = call('EXISTS', key)
    reply = failure(existed) and existed or call('APPEND', key, '')
    if overcome(reply, key) then reply = call('APPEND', key, '') end
    changed = not failure(reply)
    if changed and existed == 0 then call('DEL', key) end
  else
    reply = call('SETRANGE', key, '0', '')
  end
  if string.find(failure(reply) or '', 'READONLY') then return reply end
end
results[n + 1] = changed and 1 or 0
return results
