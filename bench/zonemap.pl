#!/usr/bin/perl
# The suite for zone maps: lookups beside BRIN, B-trees and DuckDB, on a fresh
# table, a smaller one and an updated one, and what each index costs.

use v5.26;
use warnings;
use experimental 'signatures';

use List::Util qw(any min pairkeys reduce);

use Cases   qw(zone_cases);
use Measure qw(load_table measure problems seconds);
use Session;
use Suite qw(is_chosen uses duckdb copy_to_duckdb drop_table figure ratio print_table);

my $BUDGET = 1;    # seconds after which a query is not run again
my $LOADS = 3;
my $BLOOM = 'user_id int8_bloom_ops (n_distinct_per_range = 1920)';

# The designs that compete.  A BRIN lookup gets the best time of all three.
my @DESIGNS = (
	stock => [],
	brin => ["brin (ts, $BLOOM, amount) WITH (pages_per_range = 16)"],
	brin_apart => [ 'brin (ts) WITH (pages_per_range = 32)', "brin ($BLOOM) WITH (pages_per_range = 16)" ],
	brin_multi => ['brin (ts timestamptz_minmax_multi_ops) WITH (pages_per_range = 32)'],
	btree => [ 'btree (ts)', 'btree (user_id)' ],
	sfopt => ['zonemap (ts, user_id, amount)']);
my %INDEXES = @DESIGNS;
my @RIVALS = qw(stock brin btree duckdb);

my @cases = zone_cases();
my @designs = grep { uses(/^(stock|sfopt)$/ ? $_ : 'tuned') } pairkeys @DESIGNS;
my $postgres = Session->postgres;
my (@rows, @problems);

sub index_names ($table, $design)
{
	return map { "${table}_${design}_$_" } keys $INDEXES{$design}->@*;
}

sub create_indexes ($table, $design)
{
	my @names = index_names($table, $design);

	return map { "CREATE INDEX $names[$_] ON $table USING $INDEXES{$design}[$_]" } keys @names;
}

# The other designs' indexes are dropped for a while.  An index is tried both at the planner's choice and forced.
sub look_up ($case, $design)
{
	my $session = Session->postgres;
	my @results;

	for my $forced (0, $design =~ /^b/ ? 1 : ())
	{
		$session->run(
			'BEGIN',
			map({ "DROP INDEX IF EXISTS $_" } map { index_names($case->{table}, $_) } grep { $_ ne $design } @designs),
			$forced ? 'SET LOCAL enable_seqscan = off' : ());
		push @results, measure($session, $case, $design eq 'sfopt' ? 'sfopt' : 'stock', $BUDGET);
	}
	return @results;
}

sub run_case ($case, $name)
{
	my %tries = uses('duckdb') ? (duckdb => [ measure(duckdb(), $case, 'duckdb', $BUDGET) ]) : ();

	push $tries{s/_.*//r}->@*, look_up($case, $_) for @designs;

	my %result = map {
		$_ => reduce { $a->{ms} <= $b->{ms} ? $a : $b } $tries{$_}->@*
	} keys %tries;
	my %ms = map { $_ => $result{$_}{ms} } keys %result;
	my @found = problems(%result);

	push @problems, map { "*** $name: $_" } @found;
	push @rows,
	  [ $name, map({ figure($ms{$_}) } @RIVALS, 'sfopt'), map({ ratio($ms{$_}, $ms{sfopt}) } @RIVALS), @found ? 'FAILED' : 'agree' ];
	say STDERR "    $rows[-1]->@*";
	return;
}

sub run_cases ($table, $suffix)
{
	my @chosen = grep { is_chosen("$_->{name}$suffix") } @cases or return;

	copy_to_duckdb($table);
	run_case({ %$_, table => $table, query => $_->{query} =~ s/\bevents\b/$table/r }, "$_->{name}$suffix") for @chosen;
	return;
}

# Returns the seconds that each design took to build.
sub prepare ($table)
{
	load_table($table);
	$postgres->run("SELECT pg_prewarm('$table')");
	say STDERR "==> Indexing $table";
	return map { $_ => seconds($postgres, create_indexes($table, $_)) } @designs;
}

# The designs take turns, so that a slow spell of the machine hits them alike.
sub load_times (@compared)
{
	my %seconds;

	$postgres->run("COPY events TO PROGRAM 'cat > events.txt'");
	for my $design ((@compared) x $LOADS)
	{
		say STDERR "==> Loading a table with $design indexes";
		$postgres->run('CREATE TABLE loaded (LIKE events) WITH (autovacuum_enabled = off)', create_indexes('loaded', $design), 'CHECKPOINT');
		$seconds{$design} = min($seconds{$design} // (), seconds($postgres, "COPY loaded FROM 'events.txt'"));
		$postgres->run('DROP TABLE loaded');
	}
	return %seconds;
}

sub cost_rows (%build)
{
	my @compared = grep { !/_/ } @designs;
	my %load = load_times(grep { $_ ne 'btree' } @compared);
	my $share = sub ($design) {
		my $sizes = join '', map { " + pg_relation_size('$_')" } index_names('events', $design);
		return figure($postgres->run("SELECT 100.0 * (0 $sizes) / pg_relation_size('events')"));
	};

	return map { [ $_, $share->($_), figure($build{$_}), figure($load{$_}), ratio($load{$_}, $load{stock}) ] } @compared;
}

sub wants (@suffixes)
{
	return any {
		my $name = $_->{name};
		any { is_chosen("$name$_") } @suffixes
	} @cases;
}

my @costs;

if (wants('_tenth'))
{
	prepare('events_tenth');
	run_cases('events_tenth', '_tenth');
	drop_table('events_tenth');
}
if (wants('', '_updated', '_vacuumed') || is_chosen('zone_costs'))
{
	my %build = prepare('events');

	run_cases('events', '');
	@costs = cost_rows(%build) if is_chosen('zone_costs');
	$postgres->run('UPDATE events SET amount = amount + 1 WHERE source.roll(id, 9, 100) = 0');
	run_cases('events', '_updated');
	$postgres->run('VACUUM events');
	run_cases('events', '_vacuumed');
	drop_table('events');
}

print_table([ 'case', map({ "$_ ms" } @RIVALS, 'sfopt'), map({ "vs $_" } @RIVALS), 'answers' ], @rows) if @rows;
print_table([ 'indexes', '% of table', 'build s', 'COPY s', 'vs stock' ], @costs) if @costs;
print "\n", @problems if @problems;
exit(@problems ? 1 : 0);
