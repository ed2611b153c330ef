#!/usr/bin/perl
# The suite for the result cache: a query with the cache off, when it misses
# and has to store its rows, and when it hits.  Times are those of a client.

use v5.26;
use warnings;
use experimental 'signatures';

use Measure qw(load_table seconds);
use Session;
use Suite qw(is_chosen drop_table median percent ratio print_table);

my $HITS = 1000;
my $SLOW = 'count(*), sum(amount), max(md5(user_id::text)) FROM events WHERE id % 10 = 0 GROUP BY 1 ORDER BY 1';
my $LOOKUP = 'SELECT * FROM lookup WHERE id = 500';

# A round is so many executions with the cache off and as many with it on.  The lookups are too quick to be stored.
my @CASES = (
	{ name => 'cache_dashboard', rounds => 15, executions => 1, query => "SELECT amount / 50, $SLOW" },
	{ name => 'cache_rows', rounds => 15, executions => 1, query => "SELECT user_id % 10000, $SLOW" },
	{ name => 'cache_lookup', rounds => 41, executions => 1000, query => $LOOKUP },
	{ name => 'cache_lookup_prepared', rounds => 41, executions => 1000, query => 'EXECUTE lookup' });

my @cases = grep { is_chosen($_->{name}) } @CASES or exit;
my $postgres = Session->postgres;
my (@rows, @problems);

# Milliseconds for each execution, without printing the rows.
sub milliseconds ($case, $setting, $executions)
{
	$postgres->run("SET sfopt.use_cached_result = $setting");
	return 1000 * seconds($postgres, "\\o /dev/null\n", ($case->{query}) x $executions, "\\o\n") / $executions;
}

load_table('events');
$postgres->run(
	q{SELECT pg_prewarm('events')}, 'CREATE TABLE lookup AS SELECT * FROM events LIMIT 1000',
	'CREATE INDEX ON lookup (id)', 'VACUUM ANALYZE lookup', "PREPARE lookup AS $LOOKUP");
for my $case (@cases)
{
	my (%times, $hit);

	say STDERR "==> Running $case->{name}";
	for my $round (1 .. $case->{rounds})
	{
		$postgres->run('SELECT sfopt.clear_result_cache()');
		push $times{$_}->@*, milliseconds($case, $_, $case->{executions}) for $round % 2 ? qw(off on) : qw(on off);
	}
	if ($case->{executions} == 1)
	{
		$postgres->run('SET sfopt.result_cache_min_duration = 0', 'SET sfopt.use_cached_result = on', $case->{query});
		$hit = median(map { milliseconds($case, 'on', $HITS / 10) } 1 .. 10);
		push @problems, "*** $case->{name}: the cache was not used\n"
		  if $postgres->run('SELECT coalesce(max(hits), 0) FROM sfopt.result_cache') < $HITS;
		push @problems, "*** $case->{name}: answers differ\n"
		  if $postgres->run($case->{query}) ne $postgres->run('SET sfopt.enabled = off', $case->{query}, 'RESET ALL');
	}

	my $off = median($times{off}->@*);
	my $miss = median(map { $times{on}[$_] / $times{off}[$_] } keys $times{off}->@*);

	push @rows, [ $case->{name}, sprintf('%.3f', $off), percent($miss), $hit ? sprintf('%.3f', $hit) : '-', ratio($off, $hit) ];
}
drop_table($_) for qw(events lookup);

print_table([ 'case', 'off ms', 'miss', 'hit ms', 'hit' ], @rows);
print "\n", @problems if @problems;
exit(@problems ? 1 : 0);
