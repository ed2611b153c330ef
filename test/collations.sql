-- ICU collations, in the current schema.  A server without ICU skips the tests named icu_*,
-- and runs the corpus and the random queries with "C" under these names.
SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'en-x-icu') AS has_icu \gset
\if :has_icu
CREATE COLLATION english (provider = icu, locale = 'en');
CREATE COLLATION swedish (provider = icu, locale = 'sv-SE');
CREATE COLLATION case_blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
\else
CREATE COLLATION english FROM "C";
CREATE COLLATION swedish FROM "C";
CREATE COLLATION case_blind FROM "C";
\endif
