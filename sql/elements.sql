-- Ordered arrays of which only the first elements are read.
\a\t

-- Whole arrays of long notes would spill in the small modes.
SELECT list, compare(format('SELECT g, %s FROM (SELECT *, repeat(note, 8) AS long FROM facts) f GROUP BY g', list), '{forced, small, parallel}', spill => true)
FROM unnest(ARRAY[
  '(array_agg(long ORDER BY ts DESC, id))[1], count(*)',
  '(array_agg(long ORDER BY ts DESC NULLS LAST, id DESC))[3], (array_agg(long ORDER BY ts DESC NULLS LAST, id DESC))[1]',
  '(array_agg(long ORDER BY colour NULLS FIRST, price DESC, id))[2:4], (array_agg(long ORDER BY id))[g:5]',
  '(array_agg(long ORDER BY score, id) FILTER (WHERE code = 3))[:2], (array_agg(long ORDER BY id) FILTER (WHERE code = 99))[:2]',
  '(array_remove(array_agg(CASE WHEN code = 1 THEN long END ORDER BY id), NULL))[2]',
  'jsonb_agg(long ORDER BY id DESC) -> 0, json_agg(long ORDER BY id) ->> 2',
  '(array_agg(f ORDER BY id DESC))[1]::text',
  -- These need all of it.
  '(array_agg(long ORDER BY id))[1], cardinality(array_agg(long ORDER BY id))',
  '(array_agg(long ORDER BY id))[1], (array_remove(array_agg(long ORDER BY id), NULL))[9]',
  '(array_agg(long ORDER BY id))[count(*)]', 'md5((array_agg(long ORDER BY id))[2:]::text)', '(array_agg(long ORDER BY id))[101]',
  '(array_agg(DISTINCT long ORDER BY long))[2]', 'jsonb_agg(long ORDER BY id) -> -1']) list;

-- States that spill and merge, NULLs, no rows, and HAVING.
SELECT compare($$SELECT k, (array_agg(note ORDER BY price, id))[1:2], (array_agg(qty ORDER BY note DESC, id))[1] FROM facts GROUP BY k$$, spill => true);
SELECT compare($$SELECT k, (array_agg(v ORDER BY ts DESC, v))[1], (array_agg(v ORDER BY ts, v))[2:3] FROM ev GROUP BY k$$, show => true);
SELECT compare($$SELECT (array_agg(v ORDER BY ts))[1], (array_agg(v ORDER BY ts))[1:2] FROM ev WHERE k = 9$$, show => true);
SELECT compare($$SELECT g, (array_agg(id ORDER BY id))[1] FROM facts GROUP BY ROLLUP (g) HAVING (array_agg(id ORDER BY id))[9] > 10$$);
SELECT compare(format('SELECT g, %s FROM facts GROUP BY g', series('(array_agg(note ORDER BY id) FILTER (WHERE code = #))[1 + # % 2]', 0, 9)));
