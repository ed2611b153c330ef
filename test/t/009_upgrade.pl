# pg_upgrade carries over the extension, a zone map, a materialization and a view that names an aggregate.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node nodes_of $LOG_TABLE);
use Test::More;

my ($old, $new) = map { start_node($_, q{shared_preload_libraries = 'sfopt'}, 'sfopt.force = on') } qw(old new);
my $query = 'SELECT count(*), max(id) FROM log WHERE id > 19000; TABLE medians';

$old->safe_psql('postgres', qq{
	CREATE EXTENSION sfopt;
	$LOG_TABLE;
	CREATE INDEX zones ON log USING zonemap (id) WITH (pages_per_zone = 2);
	CREATE VIEW medians AS SELECT code, sfopt.median(id) FROM log GROUP BY code ORDER BY code;
	SELECT sfopt.materialize('ids', 'SELECT sum(id) FROM log');
	VACUUM log});
my $before = $old->safe_psql('postgres', "SET sfopt.enabled = off; $query");
$_->stop for $old, $new;

my ($bindir) = run_command([ 'pg_config', '--bindir' ]);
command_ok([
		'pg_upgrade', '--no-sync', '-b', $bindir, '-B', $bindir, '-d', $old->data_dir, '-D', $new->data_dir,
		'-p', $old->port, '-P', $new->port, '-s', $new->host ], 'upgrade');

$new->start;
is($new->safe_psql('postgres', $query), $before, 'same answers');
is(nodes_of($new, 'postgres', 'SELECT k FROM log WHERE id = 5'), 'ZoneScan', 'the zone map is in use');
is($new->safe_psql('postgres', q{UPDATE log SET id = -1 WHERE id = 7777; SELECT sfopt.check_zonemap('zones'), k FROM log WHERE id < 0}),
	'|2777', 'and follows new writes');
is($new->safe_psql('postgres', 'CALL sfopt.refresh(); SELECT sum = (SELECT sum(id) FROM log) FROM ids'), 't', 'as does the materialization');

$new->stop;
done_testing();
