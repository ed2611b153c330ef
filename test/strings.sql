-- Strings of a few letters, so that patterns often nearly match; some are not ASCII, long or toasted.
CREATE TABLE strings AS
SELECT n AS id, (SELECT string_agg(pick(n * 50 + i, 1, CASE WHEN n % 4 = 0 THEN '{a, B, é, İ, ß, %}'::text[] ELSE '{a, a, b, A, I, i, %, _, @, [, `, "{", Z, z}' END), '' ORDER BY i)
                 FROM generate_series(1, die(n, 2, 20)) i) AS s
FROM generate_series(1, 600) n
UNION ALL VALUES (601, ''), (602, repeat('aB', 1500)), (603, noise(1, 9000)), (604, noise(2, 1900) || 'Ab'), (605, 'a\b');

CREATE TABLE patterns (pattern) AS
SELECT unnest(ARRAY['', '%', '%%', 'a', 'a%a', '%é%', '%\%%', '%\_a%', 'a\\b', '%a_b%', '%I%', '%ab'])
UNION ALL SELECT (SELECT string_agg(pick(n * 50 + i, 3, '{a, a, b, A, %, %, %}'::text[]), '' ORDER BY i) FROM generate_series(0, die(n, 4, 6)) i)
FROM generate_series(1, 25) n;
