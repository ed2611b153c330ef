#!/usr/bin/perl
# The suite for materializations: refreshes after new rows beside REFRESH
# MATERIALIZED VIEW, what following a table costs a load, and a fused chain.

use v5.26;
use warnings;
use experimental 'signatures';

use List::Util qw(min pairs);

use Measure qw(load_table seconds);
use Session;
use Suite qw(is_chosen drop_table figure ratio print_table);

my $ROUNDS = 3;
my $NEW_ROWS = int($ENV{ROWS} / 100);
my @QUERIES = (
	daily => 'SELECT ts::date AS day, region, count(*) AS n, sum(amount) AS total FROM %s JOIN users USING (user_id) GROUP BY 1, 2',
	latest => 'SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY ts DESC) AS rn FROM %s) AS numbered WHERE rn = 1');

my $postgres = Session->postgres;
my (@rows, @problems);

sub materialize ($name, $query, $mode = 'auto')
{
	return "SELECT sfopt.materialize('$name', \$\$$query\$\$, '$mode')";
}

sub record ($name, $rival, $rival_seconds, $seconds)
{
	push @rows, [ $name, $rival, figure(1000 * $rival_seconds), figure(1000 * $seconds), ratio($rival_seconds, $seconds) ];
	say STDERR "    $rows[-1]->@*";
	return;
}

sub check_equal ($name, $left, $right)
{
	my $differences = $postgres->run("SELECT count(*) FROM ((TABLE $left EXCEPT ALL TABLE $right) UNION ALL (TABLE $right EXCEPT ALL TABLE $left)) AS d");

	push @problems, "*** $name: the answers differ\n" if $differences != 0;
	return;
}

# Both sizes of history have the same users, and get the same number of new rows.
sub time_refreshes ($suffix, $history)
{
	my %best;

	say STDERR "==> Loading $history rows of history";
	$postgres->run(
		"CREATE TABLE history WITH (autovacuum_enabled = off) AS SELECT * FROM source.events LIMIT $history",
		'VACUUM (FREEZE, ANALYZE) history', q{SELECT pg_prewarm('history')},
		map { (materialize($_->[0], sprintf $_->[1], 'history'), "CREATE MATERIALIZED VIEW stock_$_->[0] AS TABLE $_->[0]_definition WITH NO DATA") } pairs @QUERIES);
	for my $round (1 .. $ROUNDS)
	{
		$postgres->run("INSERT INTO history SELECT id + $round * $ENV{ROWS}, user_id, ts + $round * interval '1 year', event, amount FROM source.events LIMIT $NEW_ROWS");
		$best{ $_->[0] } = min($best{ $_->[0] } // (), seconds($postgres, "CALL sfopt.refresh('$_->[0]')")) for pairs @QUERIES;
	}
	for my $name (map { $_->[0] } pairs @QUERIES)
	{
		my $stock = seconds($postgres, 'SET sfopt.enabled = off', "REFRESH MATERIALIZED VIEW stock_$name", 'RESET sfopt.enabled');

		record("refresh_$name$suffix", 'REFRESH', $stock, $best{$name});
		check_equal("refresh_$name$suffix", $name, "stock_$name");
		$postgres->run("DROP MATERIALIZED VIEW stock_$name", "DROP TABLE $name");
	}
	drop_table('history');
	return;
}

# The table has rows already, as one that is loaded from nothing is not followed row by row.
sub time_loads ()
{
	my %best;

	$postgres->run("COPY (SELECT * FROM events LIMIT $ENV{ROWS} / 10) TO PROGRAM 'cat > batch.txt'");
	for my $followed ((0, 1) x (2 * $ROUNDS))
	{
		$postgres->run('BEGIN', $followed ? materialize('daily', sprintf $QUERIES[1], 'events') : ());
		$best{$followed} = min($best{$followed} // (), seconds($postgres, q{COPY events FROM 'batch.txt'}));
		$postgres->run('ROLLBACK');
	}
	record('refresh_capture', 'COPY alone', @best{ 0, 1 });
	return;
}

sub time_chains ()
{
	my %seconds;

	for my $mode (qw(full virtual))
	{
		$postgres->run(
			materialize("${mode}_clean", 'SELECT user_id, ts, lower(event) AS event, amount FROM events WHERE amount >= 500', $mode),
			materialize("${mode}_joined", "SELECT ts::date AS day, region, event, amount FROM ${mode}_clean JOIN users USING (user_id)", $mode),
			materialize("${mode}_totals", "SELECT day, region, sum(amount) AS total FROM ${mode}_joined GROUP BY 1, 2", 'full'));
		$seconds{$mode} = seconds($postgres, "CALL sfopt.refresh('${mode}_totals', rebuild => true)");
	}
	record('refresh_fused', 'stored chain', @seconds{qw(full virtual)});
	check_equal('refresh_fused', 'full_totals', 'virtual_totals');
	$postgres->run('DROP TABLE full_totals, virtual_totals', 'DROP TABLE full_joined', 'DROP TABLE full_clean', 'DROP VIEW virtual_joined, virtual_clean');
	return;
}

my @chosen = grep { is_chosen("refresh_$_") } qw(daily latest capture fused) or exit;
my %chosen = map { $_ => 1 } @chosen;

$postgres->run('SET client_min_messages = warning',
	"CREATE TABLE users AS SELECT n::bigint AS user_id, 'region_' || n % 20 AS region FROM generate_series(0, $NEW_ROWS) AS n",
	'ALTER TABLE users ADD PRIMARY KEY (user_id)', 'VACUUM ANALYZE users');
if ($chosen{daily} || $chosen{latest})
{
	time_refreshes('', $ENV{ROWS});
	time_refreshes('_tenth', int($ENV{ROWS} / 10));
}
if ($chosen{capture} || $chosen{fused})
{
	load_table('events');
	time_chains() if $chosen{fused};
	time_loads() if $chosen{capture};
	drop_table('events');
}
drop_table('users');

print_table([ 'case', 'rival', 'rival ms', 'sfopt ms', 'vs rival' ], @rows);
print "\n", @problems if @problems;
exit(@problems ? 1 : 0);
