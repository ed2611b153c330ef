-- A small product-analytics warehouse, August 2024 to January 2025.
--
-- Load into an empty UTF8 database, outside a transaction block.
-- Every value comes from an integer hash of the row number,
-- so the contents do not depend on the clock, the time zone or the version.
--
--   accounts     dimension, 210 rows (the last ten own no other rows)
--   calendar     dimension, one row per UTC day
--   profiles     append-only change log, about 20 versions per user
--   events       fact table in arrival order, no index at all
--   events_part  the same rows, range-partitioned by month
--   event_gaps   time since the same user's previous event, in five columns
--
-- The psql variable "stride" thins the large tables to every n-th row.  The
-- figures in these comments are those of the full tables.

\if :{?stride}
\else
\set stride 1
\endif

SET jit = off;
SET work_mem = '64MB';

\ir ../collations.sql

-- The declared order is not the alphabetical one.
CREATE TYPE account_tier AS ENUM ('trial', 'starter', 'growth', 'enterprise');

-- A repeatable number in 0 .. sides - 1.  Dropped again at the end.
CREATE FUNCTION roll(n bigint, salt int, sides int) RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((hashint8extended(n, salt) & 2147483647) % sides)::int;

------------------------------------------------------------------------------
-- Dimensions
------------------------------------------------------------------------------

CREATE TABLE accounts (
    id          int PRIMARY KEY,
    name        text COLLATE swedish NOT NULL,
    tier        account_tier NOT NULL,
    region      varchar(8),
    is_internal boolean NOT NULL,
    idle_after  int,                    -- seconds
    signed_up   date NOT NULL
);

INSERT INTO accounts
SELECT n,
       (ARRAY['Alder', 'Ärlig', 'birch', 'Östra', 'Zenit', 'Åker', 'Émile'])[1 + roll(n, 1, 7)] || ' ' || n,
       (enum_range(NULL::account_tier))[1 + roll(n, 2, 4)],
       (ARRAY['emea', 'amer', 'amer', 'apac', 'latam', 'emea', NULL])[1 + roll(n, 3, 7)],
       n % 37 = 0,
       (ARRAY[300, 1800, 3600, 86400, NULL])[1 + roll(n, 4, 5)],
       date '2024-06-01' + n
FROM generate_series(1, 210) AS n;

CREATE TABLE calendar (
    day        date PRIMARY KEY,
    day_start  timestamptz NOT NULL,
    day_end    timestamptz NOT NULL,    -- exclusive
    year       int NOT NULL,
    month      int NOT NULL,
    iso_week   int NOT NULL,
    day_name   varchar(9) NOT NULL,
    is_weekend boolean NOT NULL,
    campaign   text
);

INSERT INTO calendar
SELECT d,
       d::timestamp AT TIME ZONE 'UTC',
       (d + 1)::timestamp AT TIME ZONE 'UTC',
       extract(year FROM d), extract(month FROM d), extract(week FROM d),
       to_char(d::timestamp, 'FMDay'),
       extract(isodow FROM d) > 5,
       CASE WHEN d BETWEEN '2024-09-09' AND '2024-09-11' THEN 'autumn_launch'
            WHEN d BETWEEN '2024-11-29' AND '2024-12-02' THEN 'black_friday'
            WHEN d IN ('2024-08-15', '2025-01-15') THEN 'newsletter' END
FROM (SELECT date '2024-01-01' + n FROM generate_series(0, 730) AS n) AS s (d);

------------------------------------------------------------------------------
-- profiles
--
-- user_id runs from 1 to 10000, fifty users to an account.  User 7777 owns 1%
-- of the log and 0.3% of the rows have no user.  One version in seven arrives
-- late, so the highest id is often not the newest.  Every tenth user has
-- timestamps cut to a 30-day grid, which makes exact ties for first place, and
-- every 499th has no timestamps at all.
------------------------------------------------------------------------------

CREATE TABLE profiles (
    id            bigint NOT NULL,
    old_segment   text,                              -- dropped below
    user_id       int,
    user_uuid     uuid,
    account_id    int,
    handle        varchar(24),
    email         text COLLATE case_blind,     -- spelled three ways per user
    display_name  text COLLATE swedish,
    plan          varchar(12),
    country       char(3),                           -- blank-padded
    mrr           numeric,                           -- 49, 49.0 and 49.00 all occur
    score         float8,                            -- with NaN, both infinities and -0
    is_deleted    boolean NOT NULL,
    updated_at    timestamptz,
    loaded_at     timestamp NOT NULL,                -- one value per batch of 1000
    changed_field text,
    new_value     text,
    traits        jsonb,
    raw           json,
    bio           text                               -- some compressed, some out of line
);

INSERT INTO profiles
SELECT n, 'unused', u, md5(u::text)::uuid, 1 + (u - 1) / 50, 'user_' || u,
       (ARRAY['person', 'Person', 'PERSON'])[1 + roll(n, 11, 3)] || u || '@example.test',
       (ARRAY['Anna', 'anna', 'Åsa', 'Björn', 'Élise', 'eva', 'Örjan', 'Zoe', 'zed', 'Ärna', NULL])[1 + roll(n, 12, 11)],
       (ARRAY['free', 'free', 'free', 'basic', 'basic', 'pro', 'team', NULL])[1 + roll(n, 13, 8)],
       (ARRAY['US', 'US', 'US', 'DE', 'SE', 'GB', 'IN', 'BR', 'JP', 'FR', NULL])[1 + roll(n, 14, 11)],
       CASE WHEN n % 4999 = 0 THEN 'NaN'
            WHEN n % 49999 = 0 THEN 'Infinity'
            ELSE ('{0,0.00,9.9,9.90,49,49.0,49.00,199.5,-15,NULL}'::numeric[])[1 + roll(n, 15, 10)] END,
       CASE WHEN n % 101 = 0 THEN ('{NaN,Infinity,-Infinity,-0,0,NULL,NULL}'::float8[])[1 + roll(n, 16, 7)]
            ELSE (roll(n, 16, 8000) - 800) / 8::float8 END,
       roll(n, 17, 25) = 0,
       CASE WHEN u % 499 = 0 OR roll(n, 18, 250) = 0 THEN NULL
            WHEN n % 20011 = 0 THEN 'infinity'
            WHEN n % 30011 = 0 THEN '-infinity'
            WHEN u % 10 = 0 THEN to_timestamp(epoch - epoch % 2592000)
            ELSE to_timestamp(epoch) END,
       timestamp '2024-08-02' + (n / 1000) * interval '79000 seconds',
       (ARRAY['title', 'team', 'Team', 'city', 'locale', 'theme', 'phone', 'industry', 'seats',
              'referrer', 'device', 'goal', 'role', 'persona', 'budget', 'stage', 'owner',
              'timezone', 'currency', 'consent', NULL])[1 + roll(n, 19, 21)],
       'v' || nullif(roll(n, 20, 40), 0),
       CASE WHEN n % 53 <> 0 THEN
            ('{"org": "org' || roll(u, 21, 400) || '", "level": ' || roll(n, 22, 9) || '}')::jsonb END,
       ('{"v":' || n % 5 || ',  "v":' || n % 3 || '}')::json,
       CASE WHEN n % 997 = 0 THEN repeat('likes long walks ' || n, 300)
            WHEN n % 1009 = 0 THEN (SELECT string_agg(md5(n || '.' || k), '' ORDER BY k)
                                    FROM generate_series(1, 120) AS k)
            WHEN n % 4 = 0 THEN 'bio ' || n END
FROM (SELECT n,
             CASE WHEN roll(n, 5, 1000) < 3 THEN NULL
                  WHEN roll(n, 6, 100) = 0 THEN 7777
                  ELSE 1 + roll(n, 7, 10000) END AS u,
             1722470400 + n * 79
                 - CASE WHEN roll(n, 8, 7) = 0 THEN roll(n, 9, 1728000) ELSE 0 END AS epoch
      FROM generate_series(1, 200000, :stride) AS n
      OFFSET 0) AS s;

-- Rows written before this point hold no stored value for source_system.
ALTER TABLE profiles DROP COLUMN old_segment;
ALTER TABLE profiles ADD COLUMN source_system text DEFAULT 'crm';

-- A second loader replays the tail of the log: same user, same timestamp, new id.
INSERT INTO profiles
SELECT id + 2000, user_id, user_uuid, account_id, handle, email, display_name, 'team',
       country, mrr, score, is_deleted, updated_at, timestamp '2025-02-01', changed_field,
       new_value, traits, raw, bio, CASE WHEN id % 10 <> 0 THEN 'billing' END
FROM profiles
WHERE id > 198000;

UPDATE profiles SET plan = 'pro', source_system = 'support' WHERE id % 211 = 0;
DELETE FROM profiles WHERE id % 307 = 0 OR user_id % 1000 = 13;

-- user_uuid has an index and user_id has none, so both cases can be written.
ALTER TABLE profiles ADD PRIMARY KEY (id);
CREATE INDEX profiles_user_uuid_idx ON profiles (user_uuid);

------------------------------------------------------------------------------
-- events
--
-- id is unique.  ts rises with id, about one row per 77 seconds, and runs
-- through the end of daylight saving time on 3 November 2024.  Active users
-- drift upwards over time, so user_id follows the physical order loosely.
--
--   ids  20000 ..  23999   the only ab_test_* events
--   ids  41000 ..  41999   one in five has no ts
--   ids  55000 ..  55499   event names in the wrong case, padded or empty
--   ids  60000 ..  89999   user 4242 is a crawler with 5% of the rows
--   ids 110000 .. 113999   deleted, which leaves a run of empty pages
--   ids 133000 .. 133299   no ts at all
--   ids 150000 .. 155999   the only webinar_* events
--   ids 170000 .. 170499   a backfill, sixty days late
--   id   77777             ts is the Unix epoch
--   id   77778             ts is -infinity
--
-- One row in a hundred repeats the event_uuid of the row before it.
------------------------------------------------------------------------------

CREATE TABLE events (
    id         bigint NOT NULL,
    old_shard  int,                                  -- dropped below
    ts         timestamptz,
    user_id    int,
    event      text,
    account_id int,
    event_uuid uuid NOT NULL,
    visit_id   varchar(20),
    platform   varchar(10),
    channel    text COLLATE case_blind,
    status     smallint,
    quantity   int,                                  -- can be zero
    amount     numeric(12, 2),                       -- negative for refunds, a few NaN
    duration   float8,                               -- eighths, so sums are exact in any order
    detail     text,                                 -- a number for some event names only
    props      jsonb
);

INSERT INTO events
SELECT n, 0,
       CASE WHEN n BETWEEN 41000 AND 41999 AND n % 5 = 0 OR n BETWEEN 133000 AND 133299 THEN NULL
            WHEN n = 77777 THEN to_timestamp(0)
            WHEN n = 77778 THEN '-infinity'
            WHEN n BETWEEN 170000 AND 170499 THEN to_timestamp(1722470400 + n * 77 - 5184000)
            WHEN n % 40 < 3 THEN to_timestamp(1722470400 + (n - n % 40) * 77)
            ELSE to_timestamp(1722470400 + n * 77 + roll(n, 41, 120)) END,
       u, name, 1 + (u - 1) / 50,
       md5((n - (n % 100 = 0)::int)::text)::uuid,
       'v' || u || '-' || n / 1200,
       (ARRAY['web', 'web', 'web', 'web', 'ios', 'ios', 'android', 'android', 'api', NULL])[1 + roll(n, 42, 10)],
       (ARRAY['direct', 'Direct', 'email', 'Email', 'EMAIL', 'ads', 'Ads', 'social', 'partner', NULL])[1 + roll(n, 43, 10)],
       ('{200,200,200,200,200,200,201,204,301,400,404,429,500,503,NULL}'::smallint[])[1 + roll(n, 44, 15)],
       CASE WHEN name IN ('add_to_cart', 'purchase') THEN 1 + roll(n, 45, 5) ELSE nullif(roll(n, 45, 4), 3) END,
       CASE WHEN n % 25013 = 0 THEN 'NaN'
            WHEN name = 'refund' THEN -0.01 * (1 + roll(n, 46, 20000))
            WHEN name = 'purchase' OR roll(n, 47, 3) = 0 THEN 0.01 * (1 + roll(n, 46, 50000)) END,
       CASE WHEN n % 9973 = 0 THEN ('{NaN,Infinity,-Infinity}'::float8[])[1 + n % 3]
            WHEN n % 29 <> 0 THEN roll(n, 48, 4000) / 8::float8 END,
       CASE WHEN name IN ('scroll', 'rating_given', 'video_progress') THEN roll(n, 49, 101)::text
            WHEN n % 3 = 0 THEN 'item-' || roll(n, 49, 50) END,
       CASE WHEN n % 31 = 0 THEN NULL
            WHEN n % 37 = 0 THEN '{"screen": null}'
            ELSE ('{"screen": "s' || roll(n, 50, 24) || '", "step": ' || roll(n, 51, 6) || '}')::jsonb END
FROM (SELECT n,
             -- Runs of twelve rows share a lead user, who owns none to all of them.
             CASE WHEN roll(n, 31, 100) = 0 THEN NULL
                  WHEN n BETWEEN 60000 AND 89999 AND roll(n, 32, 20) = 0 THEN 4242
                  WHEN roll(n, 33, 8) < roll(n / 12, 34, 9) THEN 1 + n / 12 * 12 / 24 + roll(n / 12, 35, 1450)
                  ELSE 1 + n / 24 + roll(n, 36, 1450) END AS u,
             CASE WHEN roll(n, 37, 500) = 0 THEN NULL
                  WHEN n BETWEEN 20000 AND 23999 AND n % 4 = 0
                       THEN (ARRAY['ab_test_assigned', 'ab_test_exposed'])[1 + roll(n, 38, 2)]
                  WHEN n BETWEEN 150000 AND 155999 AND n % 4 = 0
                       THEN (ARRAY['webinar_joined', 'webinar_left'])[1 + roll(n, 38, 2)]
                  WHEN n BETWEEN 55000 AND 55499 AND n % 2 = 0
                       THEN (ARRAY['Page_View', 'PURCHASE', 'click ', '', 'Webinar_Joined', 'page-view'])[1 + roll(n, 38, 6)]
                  -- The product of two rolls favours the front of the list.
                  ELSE ('{page_view,click,scroll,login,add_to_cart,purchase,logout,app_open,
                          app_close,form_start,form_submit,video_play,video_progress,video_pause,
                          checkout_start,remove_from_cart,signup,refund,share,comment_added,
                          file_upload,file_download,filter_applied,sort_changed,tab_switched,
                          modal_open,modal_close,email_open,email_click,push_received,push_open,
                          invite_sent,invite_accepted,rating_given,coupon_applied,trial_start,
                          trial_end,upgrade,downgrade,cancel,renewal,payment_failed,card_added,
                          password_reset,profile_edit,report_run,report_export,dashboard_view,
                          alert_created,alert_fired,ticket_opened,ticket_closed,token_created,
                          token_revoked,import_done,unsubscribe}'::text[])
                       [1 + roll(n, 39, 1000) * roll(n, 40, 1000) / 17500 % 56] END AS name
      FROM generate_series(1, 205000, :stride) AS n
      OFFSET 0) AS s;

ALTER TABLE events DROP COLUMN old_shard;
ALTER TABLE events ADD COLUMN sdk_version int DEFAULT 1;

-- The new versions of these old rows land at the end of the heap.
UPDATE events SET sdk_version = 2, status = 200 WHERE id <= 30000 AND id % 97 = 0;
DELETE FROM events WHERE id BETWEEN 110000 AND 113999 OR id % 401 = 0 OR id > 204990;

------------------------------------------------------------------------------
-- events_part
--
-- October has its columns in another order, February is empty, and the default
-- partition takes the NULL and ancient timestamps.
------------------------------------------------------------------------------

CREATE TABLE events_part (LIKE events) PARTITION BY RANGE (ts);

CREATE TABLE events_2024_10 (
    sdk_version int, props jsonb, detail text, duration float8, amount numeric(12, 2),
    quantity int, status smallint, channel text COLLATE case_blind,
    platform varchar(10), visit_id varchar(20), event_uuid uuid NOT NULL, account_id int,
    event text, user_id int, ts timestamptz, id bigint NOT NULL
);

CREATE TABLE events_2024_08 PARTITION OF events_part FOR VALUES FROM ('2024-08-01 00:00+00') TO ('2024-09-01 00:00+00');
CREATE TABLE events_2024_09 PARTITION OF events_part FOR VALUES FROM ('2024-09-01 00:00+00') TO ('2024-10-01 00:00+00');
ALTER TABLE events_part ATTACH PARTITION events_2024_10 FOR VALUES FROM ('2024-10-01 00:00+00') TO ('2024-11-01 00:00+00');
CREATE TABLE events_2024_11 PARTITION OF events_part FOR VALUES FROM ('2024-11-01 00:00+00') TO ('2024-12-01 00:00+00');
CREATE TABLE events_2024_12 PARTITION OF events_part FOR VALUES FROM ('2024-12-01 00:00+00') TO ('2025-01-01 00:00+00');
CREATE TABLE events_2025_01 PARTITION OF events_part FOR VALUES FROM ('2025-01-01 00:00+00') TO ('2025-02-01 00:00+00');
CREATE TABLE events_2025_02 PARTITION OF events_part FOR VALUES FROM ('2025-02-01 00:00+00') TO ('2025-03-01 00:00+00');
CREATE TABLE events_other PARTITION OF events_part DEFAULT;

INSERT INTO events_part SELECT * FROM events;

------------------------------------------------------------------------------
-- event_gaps
--
-- A user's first event has NULL gaps.  Negative user ids are constructed groups
-- that sit on the edge of a one-hour threshold.
------------------------------------------------------------------------------

CREATE TABLE event_gaps (
    event_id   bigint NOT NULL,
    user_id    int,
    account_id int,
    event      text,
    platform   varchar(10),
    gap_s      int,         -- seconds
    gap_h      int,         -- whole hours, rounded down
    gap_h_f8   float8,      -- hours
    gap_h_num  numeric,     -- hours, four decimals
    gap        interval
);

INSERT INTO event_gaps
SELECT id, user_id, account_id, event, platform,
       s, s / 3600, s / 3600::float8, round(s / 3600.0, 4), gap
FROM (SELECT *, date_part('epoch', gap)::int AS s
      FROM (SELECT id, user_id, account_id, event, platform,
                   ts - lag(ts) OVER (PARTITION BY user_id ORDER BY ts, id) AS gap
            FROM events
            WHERE ts >= '2024-01-01 00:00+00') AS lagged
      OFFSET 0) AS measured
ORDER BY id;

INSERT INTO event_gaps
SELECT u * 100 - k, u, NULL, 'edge_case', 'api',
       s, s / 3600, s / 3600::float8, round(s / 3600.0, 4), s * interval '1 second'
FROM (VALUES
        (-1,  '{1800,5400}'::int[]),          -- split in half, midpoint on the threshold
        (-2,  '{10,3000,3700,9000}'),         -- split in half, midpoint below
        (-3,  '{10,3500,9000,9999}'),         -- split in half, midpoint above
        (-4,  '{3600,3600}'),
        (-5,  '{3600,3601}'),
        (-6,  '{3599,3600}'),
        (-7,  '{3600}'),
        (-8,  '{1,3600,99999}'),
        (-9,  '{NULL,NULL}'),
        (-10, '{NULL,NULL,NULL,7200}'),       -- mostly NULL
        (-11, '{NULL,60,7200,NULL}'),         -- split in half once NULLs are dropped
        (-12, '{0,0,0,0}'),
        (-13, '{2147483646,2147483647}'),     -- the sum overflows int
        (-14, '{-7200,-60,60}')
     ) AS v (u, gaps),
     unnest(gaps) WITH ORDINALITY AS g (s, k);

INSERT INTO event_gaps (event_id, user_id, event, platform, gap_h_f8)
SELECT u * 100 - k, u, 'edge_case', 'api', h
FROM (VALUES
        (-20, '{0.5,NaN}'::float8[]),
        (-21, '{0.25,0.5,NaN}'),
        (-22, '{-Infinity,Infinity}'),
        (-23, '{Infinity,Infinity}'),         -- interpolates to NaN
        (-24, '{-Infinity,0.5}'),             -- both below 1, yet interpolates to NaN
        (-25, '{0.5,Infinity}'),
        (-26, '{-1e308,1e308}'),              -- the difference overflows
        (-27, '{0.1,0.2}'),                   -- midpoint a hair above 0.15
        (-28, '{0.15,0.15}')
     ) AS v (u, gaps),
     unnest(gaps) WITH ORDINALITY AS g (h, k);

INSERT INTO event_gaps (event_id, user_id, event, platform, gap_h_num)
SELECT u * 100 - k, u, 'edge_case', 'api', h
FROM (VALUES
        (-30, '{1.00000000000000000001}'::numeric[]),   -- above 1, but 1 as a float8
        (-31, '{0.99999999999999999999}'),              -- below 1, but 1 as a float8
        (-32, '{0.5,NaN,NaN}')
     ) AS v (u, gaps),
     unnest(gaps) WITH ORDINALITY AS g (h, k);

INSERT INTO event_gaps (event_id, user_id, event, platform, gap)
SELECT u * 100 - k, u, 'edge_case', 'api', i
FROM (VALUES
        (-40, '{1 day,24 hours}'::interval[]),          -- equal, spelled differently
        (-41, '{12 hours,36 hours}'),
        (-42, '{1 mon,-28 days}')
     ) AS v (u, gaps),
     unnest(gaps) WITH ORDINALITY AS g (i, k);

DROP FUNCTION roll(bigint, int, int);
RESET jit;
RESET work_mem;

-- A smaller sample for the partitioned copy keeps the load short.
SET default_statistics_target = 10;
VACUUM ANALYZE events_part;
RESET default_statistics_target;

VACUUM ANALYZE accounts, calendar, profiles, events, event_gaps;
