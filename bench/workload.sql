-- The benchmark's data: psql -v rows=10000000 -f workload.sql
--
-- Each view in schema "source" defines the table of the same name, which is
-- loaded when a case needs it.  Values come from a hash of the row number, so
-- every run makes the same tables.

CREATE SCHEMA source;

CREATE FUNCTION source.roll(n bigint, salt int, sides bigint) RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((hashint8extended(n, salt) & 9223372036854775807) % sides)::int;

-- Nearly in order.  The microseconds rule out ties, which engines may break as they like.
CREATE FUNCTION source.moment(n bigint) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN timestamptz '2026-01-01 00:00+00'
       + (n * 3 + source.roll(n, 2, 600)) * interval '1 second'
       + n % 1000 * interval '1 microsecond';

-- Take a table out of shared buffers and of the system's cache.  Needs PostgreSQL 17.
CREATE PROCEDURE source.uncache(rel regclass) LANGUAGE plpgsql AS $$
BEGIN
	SET LOCAL client_min_messages = warning;
	CREATE EXTENSION IF NOT EXISTS pg_buffercache;
	PERFORM pg_buffercache_evict(bufferid) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode(rel);
	EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L',
	               format('for f in %s*; do sync $f && dd if=$f iflag=nocache count=0 status=none; done',
	                      pg_relation_filepath(rel)));
END
$$;

SET search_path = source;

-- An append-only log with 20 versions per user.
CREATE VIEW profiles AS
SELECT n::bigint AS id,
       roll(n, 1, :rows / 20)::bigint AS user_id,
       moment(n) AS ts,
       (ARRAY['free', 'trial', 'pro', 'team', 'enterprise'])[1 + roll(n, 3, 5)] AS plan,
       'country_' || roll(n, 4, 200) AS country,
       'device_' || roll(n, 5, 30) AS device,
       roll(n, 6, 1000) AS score,
       (roll(n, 7, 100000) / 100.0)::numeric(10, 2) AS mrr
FROM generate_series(1, :rows) AS n;

-- 100 events per user under 1,000 names.
CREATE VIEW events AS
SELECT n::bigint AS id,
       roll(n, 1, :rows / 100)::bigint AS user_id,
       moment(n) AS ts,
       'event_' || roll(n, 3, 1000) AS event,
       roll(n, 4, 1000) AS amount
FROM generate_series(1, :rows) AS n;

-- Seconds since the previous event.  About half of the names mostly fire within one second.
CREATE VIEW gaps AS
SELECT 'event_' || roll(n, 3, 1000) AS event,
       CASE WHEN roll(n, 4, 1000) < roll(n, 3, 1000) THEN 0
            ELSE 1 + roll(n, 5, 100000) END::bigint AS sec_diff
FROM generate_series(1, :rows) AS n;

-- Keys with 100 values each, and id3 and id6 with a hundredth as many as there are rows.
CREATE VIEW groups AS
SELECT 'id' || lpad(roll(n, 1, 100)::text, 3, '0') AS id1,
       'id' || lpad(roll(n, 2, 100)::text, 3, '0') AS id2,
       'id' || lpad(roll(n, 3, :rows / 100)::text, 10, '0') AS id3,
       roll(n, 4, 100) AS id4,
       roll(n, 5, 100) AS id5,
       roll(n, 6, :rows / 100) AS id6,
       1 + roll(n, 7, 5) AS v1,
       1 + roll(n, 8, 15) AS v2,
       roll(n, 9, 100000000) / 1e6::float8 AS v3
FROM generate_series(1, :rows) AS n;

-- Zipf's law: k, from 1 to top, comes 1/k as often as 1.
CREATE FUNCTION zipf(n bigint, salt int, top bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN floor(top ^ (roll(n, salt, 1000000000) / 1e9::float8));

-- Page views.  Few have a campaign or a search phrase.
CREATE VIEW hits AS
SELECT n::bigint AS id,
       hashint8extended(roll(n, 1, :rows / 6), 0) AS visitor,
       moment(n / 10)::timestamp + n % 10 * interval '1 ms' AS ts,
       zipf(n, 3, 6000)::int AS site,
       zipf(n, 4, 3000)::int AS region,
       CASE WHEN roll(n, 5, 100) = 0 THEN 1 + roll(n, 6, 20) ELSE 0 END::smallint AS campaign,
       (320 + 16 * roll(n, 7, 120))::smallint AS width,
       CASE WHEN roll(n, 8, 8) = 0 THEN 'how to find ' || zipf(n, 9, :rows) || ' nearby' ELSE '' END AS phrase,
       'https://www.example.com/catalog/page/' || zipf(n, 10, :rows) || '?source=feed' AS url
FROM generate_series(1, :rows) AS n;

-- The rest change one thing each.

CREATE VIEW profiles_text AS
SELECT id, 'user_' || user_id || '@example.com' AS user_id, ts, plan, country, device, score, mrr
FROM profiles;

CREATE VIEW profiles_icu AS
SELECT id, user_id COLLATE "en-x-icu" AS user_id, ts, plan, country, device, score, mrr
FROM profiles_text;

CREATE VIEW profiles_uuid AS
SELECT id, md5(user_id::text)::uuid AS user_id, ts, plan, country, device, score, mrr
FROM profiles;

CREATE VIEW profiles_composite AS
SELECT id, 'tenant_' || user_id % 50 AS tenant, user_id / 50 AS user_id, ts, plan, country, device, score, mrr
FROM profiles;

CREATE VIEW profiles_sparse AS
SELECT id, hashint8extended(user_id, 0) AS user_id, ts, plan, country, device, score, mrr
FROM profiles;

CREATE VIEW profiles_nulls AS
SELECT id,
       CASE WHEN roll(id, 8, 10) > 0 THEN user_id END AS user_id,
       CASE WHEN roll(id, 9, 10) > 0 THEN ts END AS ts,
       CASE WHEN roll(id, 10, 10) > 0 THEN plan END AS plan,
       country, device, score, mrr
FROM profiles;

CREATE VIEW profiles_shuffled AS
SELECT * FROM profiles ORDER BY hashint8extended(id, 8);

CREATE VIEW profiles_skewed AS
SELECT id, zipf(id, 1, :rows / 20) AS user_id, ts, plan, country, device, score, mrr
FROM profiles;

-- One row in 20 repeats the key of the row before it.
CREATE VIEW profiles_unique AS
SELECT id, id - (id % 20 = 0)::int AS user_id, ts, plan, country, device, score, mrr
FROM profiles;

CREATE VIEW profiles_wide AS
SELECT *, repeat(md5(id::text), 10) AS notes FROM profiles;

CREATE VIEW profiles_tiny AS
SELECT id, user_id % 50 AS user_id, ts, plan, country, device, score, mrr
FROM profiles LIMIT 1000;

CREATE VIEW events_tenth AS
SELECT id, user_id % (:rows / 1000) AS user_id, ts, event, amount FROM events LIMIT :rows / 10;

CREATE VIEW events_text AS
SELECT id, 'user_' || user_id || '@example.com' AS user_id, ts, event, amount FROM events;

CREATE VIEW events_uuid AS
SELECT id, md5(user_id::text)::uuid AS user_id, ts, event, amount FROM events;

CREATE VIEW events_sparse AS
SELECT id, hashint8extended(user_id, 0) AS user_id, ts, event, amount FROM events;

CREATE VIEW events_nulls AS
SELECT id,
       CASE WHEN roll(id, 8, 10) > 0 THEN user_id END AS user_id,
       ts,
       CASE WHEN roll(id, 9, 10) > 0 THEN event END AS event,
       CASE WHEN roll(id, 10, 10) > 0 THEN amount END AS amount
FROM events;

CREATE VIEW events_skewed AS
SELECT id, zipf(id, 1, :rows / 100) AS user_id, ts, event, amount FROM events;

CREATE VIEW events_wide AS
SELECT *, repeat(md5(id::text), 10) AS notes FROM events;

CREATE VIEW events_tiny AS
SELECT id, user_id % 10 AS user_id, ts, event, amount FROM events LIMIT 1000;

CREATE VIEW events_numeric AS
SELECT id, user_id, ts, event, (amount / 100.0)::numeric(10, 2) AS amount FROM events;

-- A table whose name ends in _raw is neither vacuumed nor analyzed.
CREATE VIEW profiles_raw AS TABLE profiles;
CREATE VIEW events_raw AS TABLE events;
