# A name that passes from one relation to another takes along what others have committed meanwhile.

setup
{
	CREATE TABLE src AS SELECT 1 AS v;
	CREATE VIEW named AS TABLE src;
	GRANT SELECT ON named TO PUBLIC;
}
teardown { DROP TABLE named, src CASCADE; }

session one
step begin		{ BEGIN; }
step snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE src; }
step store		{ SELECT sfopt.materialize('named'); }
step commit		{ COMMIT; }

session two
step store_too	{ SELECT sfopt.materialize('named', mode => 'full'); }
step steps		{ SELECT name, mode FROM sfopt.materializations; }
step revoke		{ REVOKE SELECT ON named FROM PUBLIC; }
step add_reader	{ CREATE VIEW reader AS TABLE named; }
step rights		{ SELECT has_table_privilege('public', 'named', 'SELECT'); }

permutation begin store store_too commit steps
permutation snapshot revoke store commit rights

# The new reader cannot be read under the old snapshot.
permutation snapshot add_reader store commit store_too
