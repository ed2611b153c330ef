-- Undoes to_other.sql.
ALTER TABLE change DROP note;
ALTER TABLE materialization ALTER settings TYPE text[] USING settings::text[];
DROP FUNCTION advise(integer);
