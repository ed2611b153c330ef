-- What the tests of the result cache share.

CREATE FUNCTION hits() RETURNS numeric LANGUAGE sql RETURN (SELECT coalesce(sum(hits), 0) FROM sfopt.result_cache);

CREATE FUNCTION answer(query text, OUT answer text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format($q$SELECT coalesce(string_agg(q::text, ' ' ORDER BY q::text COLLATE "C"), 'no rows') FROM (%s) q$q$, query) INTO answer;
EXCEPTION WHEN OTHERS THEN
  answer := 'error ' || SQLSTATE;
END $$;

CREATE FUNCTION stock_answer(query text) RETURNS text LANGUAGE sql SET sfopt.enabled = off RETURN answer(query);

-- Runs a query so many times.  Tells which runs were hits, and gives the rows if they are always stock's.
CREATE FUNCTION ask(query text, times int DEFAULT 2) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  stock text := stock_answer(query);
  fates text[];
  before numeric;
  cached text;
BEGIN
  FOR i IN 1 .. times LOOP
    before := hits();
    cached := answer(query);
    IF cached <> stock THEN
      RETURN format('MISMATCH: %s instead of %s', cached, stock);
    END IF;
    fates := fates || CASE WHEN hits() > before THEN 'hit' ELSE 'miss' END;
  END LOOP;
  RETURN array_to_string(fates, ' ') || ': ' || stock;
END $$;
