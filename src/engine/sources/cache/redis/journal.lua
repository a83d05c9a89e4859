-- Appends to the shared journal, if there is something to append, and returns what the caller has not seen.
-- The whole journal is one key, so that Redis can only ever evict all of it.
local key = KEYS[1]
local new_epoch, seen_epoch, seen = ARGV[1], ARGV[2], tonumber(ARGV[3])
local keep, invalidation = tonumber(ARGV[4]), ARGV[5]

-- Read here, since in a cluster or behind a proxy only the script knows which server it runs on.
local server = string.match(redis.call('INFO', 'server'), 'run_id:(%w+)')
if not server then
    return redis.error_reply('ERR it gives no `run_id` in `INFO`, so its restarts could not be noticed')
end

-- After a restart or a failover the data may be an old snapshot, which lacks the latest invalidations.
if redis.call('HGET', key, 'server') ~= server then
    redis.call('DEL', key)
    redis.call('HSET', key, 'server', server, 'epoch', new_epoch, 'count', 0)
end

local epoch = redis.call('HGET', key, 'epoch')
local count = tonumber(redis.call('HGET', key, 'count'))
if invalidation ~= '' then
    count = redis.call('HINCRBY', key, 'count', 1)
    redis.call('HSET', key, count, invalidation)
    redis.call('HDEL', key, count - keep)
end

local unseen = {}
for number = math.max(epoch == seen_epoch and seen or 0, count - keep) + 1, count do
    unseen[#unseen + 1] = redis.call('HGET', key, number)
end
return {epoch, count, unseen}
