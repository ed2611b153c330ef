# Dumps and pg_upgrade carry over zone maps, clustering keys and materializations, and DROP EXTENSION leaves the tables.

use strict;
use warnings FATAL => 'all';

use File::Basename;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(nodes_of $LOG_TABLE);
use Test::More;

my ($bindir) = run_command([ 'pg_config', '--bindir' ]);
my $old_bindir = $ENV{SFOPT_OLD_BINDIR} // $bindir;

my $old = PostgreSQL::Test::Cluster->new('old', $old_bindir ne $bindir ? (install_path => dirname($old_bindir)) : ());
my $new = PostgreSQL::Test::Cluster->new('new');
diag('*** SKIPPED pg_upgrade from an older major version, as OLD_PG_CONFIG names none') if $old->pg_version->major == $new->pg_version->major;
for my $node ($old, $new)
{
	$node->init(extra => [ '--data-checksums', '--encoding=UTF8' ]);
	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'sfopt'\nsfopt.force = on\nsfopt.recluster_interval = 0\nautovacuum = off\n"
		. 'client_min_messages = warning');
}

# The last write is one that the materializations have yet to apply.
$old->start;
$old->safe_psql('postgres', qq{
	CREATE EXTENSION sfopt;
	$LOG_TABLE;
	CREATE INDEX zones ON log USING zonemap (id, (id::text)) WITH (pages_per_zone = 2);
	CREATE VIEW medians AS SELECT code, sfopt.median(id) FROM log GROUP BY code ORDER BY code;
	CREATE TABLE "Parted" (part int, v int) PARTITION BY LIST (part);
	CREATE TABLE part PARTITION OF "Parted" DEFAULT;
	INSERT INTO "Parted" SELECT 1, hashint4(n) FROM generate_series(1, 20000) n;
	CREATE INDEX ON "Parted" USING zonemap (v) WITH (pages_per_zone = 2);
	SELECT sfopt.set_clustering_key('"Parted"', '{v}'),
	       sfopt.materialize('step', 'SELECT id, code FROM log', 'virtual'),
	       sfopt.materialize('"Sums"', 'SELECT code, sum(id) FROM step GROUP BY code', target_lag => '1 year'),
	       sfopt.materialize('middle', 'SELECT part, sfopt.median(v) FROM "Parted" GROUP BY part');
	CREATE UNIQUE INDEX ON "Sums" (code);
	VACUUM log;
	INSERT INTO log VALUES (30000, 1, 1)});

my $TABLES = join ';', map { "SELECT count(*), sum(hashtext(t::text)) FROM $_ t" } 'log', '"Parted"', '"Sums"', 'middle', 'step';
my $STATE = qq{$TABLES; TABLE medians; SELECT count(*), max(id) FROM log WHERE id > 19000; SELECT k FROM log WHERE id::text = '777';
	SELECT cluster_by_keys FROM sfopt.clustering_information('"Parted"'); SELECT sfopt.mermaid();
	SELECT name, mode, refresh_mode, target_lag FROM sfopt.materializations ORDER BY name::text};
my $RIGHT = 'SELECT (SELECT sum(sum) FROM "Sums") = sum(id) FROM log';
my $before = $old->safe_psql('postgres', "SET sfopt.enabled = off; $STATE");

# 15.20 gives every column an option that 18.6 rejects.  Without it, the two need not be minor releases of one date.
$old->safe_psql('postgres', q{UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ 'pg_attver'}) if $old_bindir ne $bindir;

# The newer pg_dump reads the older server.
my $dumps = PostgreSQL::Test::Utils::tempdir();
command_ok([ 'pg_dump', "--format=$_", "--file=$dumps/$_", $_ eq 'directory' ? '--jobs=2' : (), $old->connstr('postgres') ], "a $_ dump")
	for qw(plain custom directory);
$old->stop;

command_ok([
		'pg_upgrade', '--no-sync', '-b', $old_bindir, '-B', $bindir, '-d', $old->data_dir, '-D', $new->data_dir,
		'-p', $old->port, '-P', $new->port, '-s', $new->host ], 'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version);
$new->start;

$new->safe_psql('postgres', "CREATE DATABASE $_ TEMPLATE template0") for qw(plain custom parallel);
$new->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$dumps/plain", 'plain' ], 'a plain restore');
$new->command_ok([ 'pg_restore', '--single-transaction', '-d', 'custom', "$dumps/custom" ], 'a restore in one transaction');
$new->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=3', '-d', 'parallel', "$dumps/directory" ], 'a parallel restore');

for my $database (qw(postgres plain custom parallel))
{
	my $sql = sub { $new->safe_psql($database, shift) };
	my $how = $database eq 'postgres' ? 'pg_upgrade' : $database;

	is($sql->($STATE), $before, "$how: the same rows, keys and graph");
	is($sql->("BEGIN; DROP EXTENSION sfopt CASCADE; $TABLES"), $sql->($TABLES), "$how: DROP EXTENSION would leave the tables");
	is(nodes_of($new, $database, 'SELECT k FROM log WHERE id = 5'), 'ZoneScan', "$how: the zone map is in use");
	is($sql->(q{UPDATE log SET id = -1 WHERE id = 7777; SELECT sfopt.check_zonemap('zones'), k FROM log WHERE id < 0}), '|2777', "$how: and follows writes");
	is($sql->(q{SELECT average_depth > 20 FROM sfopt.clustering_information('"Parted"'); CALL sfopt.recluster('"Parted"');
				SELECT average_depth <= 4 FROM sfopt.clustering_information('"Parted"')}), "t\nt", "$how: the table is reclustered");
	is($sql->("CALL sfopt.refresh(); $RIGHT; DELETE FROM log WHERE id = 5; CALL sfopt.refresh(); $RIGHT"), "t\nt", "$how: refreshes miss no write");
	is($sql->(q{SELECT mode FROM sfopt.refresh_history WHERE name = '"Sums"'::regclass ORDER BY started_at DESC LIMIT 1}), 'incremental', "$how: incrementally");
}

# For good, and seen by a server that does not load the library.
my $tables = $new->safe_psql('postgres', $TABLES);
like(($new->psql('postgres', 'DROP EXTENSION sfopt'))[2], qr/index zones depends on/, 'DROP EXTENSION names what it would take along');
$new->safe_psql('postgres', 'DROP EXTENSION sfopt CASCADE; DROP SCHEMA sfopt');
$new->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$new->restart;
is($new->safe_psql('postgres', $TABLES), $tables, 'with CASCADE, sources and materialized tables stay whole');
is( $new->safe_psql('postgres', q{
		INSERT INTO log VALUES (1, 1, 1); INSERT INTO "Parted" VALUES (1, 1); INSERT INTO "Sums" VALUES (99, 0); VACUUM;
		SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace;
		SELECT count(*) FROM pg_trigger; SELECT count(*) FROM pg_settings WHERE name = 'sfopt.enabled'}),
	"Parted Sums Sums_code_idx log middle part step\n0\n0", 'with their own indexes, and no trace of sfopt');

done_testing();
