#!/usr/bin/perl
# The suite for clustering: sfopt.recluster() beside CLUSTER, on a shuffled
# table and after 1% more rows have come late.

use v5.26;
use warnings;
use experimental 'signatures';

use Cases   qw(zone_cases);
use Measure qw(measure problems seconds);
use Session;
use Suite qw(is_chosen drop_table figure ratio print_table);

exit unless is_chosen('recluster');

my $postgres = Session->postgres;
my ($lookup) = grep { $_->{name} eq 'zone_hour' } zone_cases();
my (@rows, @problems);

sub load ($table)
{
	say STDERR "==> Loading $table, shuffled";
	$postgres->run(
		"CREATE TABLE $table WITH (autovacuum_enabled = off) AS SELECT * FROM source.events ORDER BY hashint8extended(id, 8)",
		"VACUUM (FREEZE, ANALYZE) $table", "SELECT pg_prewarm('$table')");
	return;
}

sub record ($state, $seconds, $cluster_seconds)
{
	my %result = map { $_ => measure(Session->postgres, $lookup, $_, 1) } qw(stock sfopt);
	my $depth = q{SELECT average_depth FROM sfopt.clustering_information('events')};

	push @problems, map { "*** $state: $_" } problems(%result);
	push @rows,
	  [
		$state, figure($seconds), ratio($seconds, $cluster_seconds),
		figure($postgres->run($depth)), figure(1000 * seconds($postgres, $depth)),
		figure($result{sfopt}{ms}), $postgres->run(q{SELECT pg_relation_size('events') >> 20}) + 0
	  ];
	return;
}

sub recluster ()
{
	say STDERR '==> Reclustering';
	$postgres->run('SET client_min_messages = warning', 'CHECKPOINT');
	return seconds($postgres, q{CALL sfopt.recluster('events')});
}

load('rival');
$postgres->run('CREATE INDEX by_time ON rival (ts)', 'CHECKPOINT');
my $cluster = seconds($postgres, 'CLUSTER rival USING by_time');
drop_table('rival');

load('events');
$postgres->run(q{SELECT sfopt.set_clustering_key('events', '{ts}')});
record('shuffled', undef, undef);
record('reclustered', recluster(), $cluster);
$postgres->run(q{INSERT INTO events SELECT -id, user_id, ts + '1.5 s', event, amount FROM source.events
				 WHERE source.roll(id, 9, 100) = 0 ORDER BY hashint8extended(id, 8)});
record('1% late rows', undef, undef);
record('reclustered again', recluster(), $cluster);
drop_table('events');

print_table([ 'table', 'recluster s', 'of CLUSTER', 'depth', 'depth ms', 'one hour ms', 'MB' ], @rows);
say 'CLUSTER of the shuffled table took ', figure($cluster), ' s.';
print "\n", @problems if @problems;
exit(@problems ? 1 : 0);
