#!/usr/bin/perl
# The suite for the result cache: a query with the cache off, when it misses
# and has to store its rows, and when it hits.  Times are those of a client.

use v5.26;
use warnings;
use experimental 'signatures';

use List::Util qw(min);

use Measure qw(load_table seconds);
use Session;
use Suite qw(is_chosen drop_table ratio print_table);

my $HITS = 1000;

# A run is so many executions.  The last query is too fast to be stored.
my @CASES = (
	{
		name => 'cache_dashboard', runs => 7, executions => 1,
		query => q{SELECT event, count(*), sum(amount), max(md5(user_id::text)) FROM events WHERE id % 3 = 0 GROUP BY event ORDER BY event}
	},
	{
		name => 'cache_rows', runs => 7, executions => 1,
		query => q{SELECT user_id % 10000, count(*), max(md5(user_id::text)) FROM events WHERE id % 3 = 0 GROUP BY 1 ORDER BY 1}
	},
	{ name => 'cache_lookup', runs => 21, executions => 1000, query => q{SELECT * FROM lookup WHERE id = 500} });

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
$postgres->run(q{SELECT pg_prewarm('events')}, 'CREATE TABLE lookup AS SELECT * FROM events LIMIT 1000', 'CREATE INDEX ON lookup (id)', 'VACUUM ANALYZE lookup');
for my $case (@cases)
{
	my (@off, @miss, $hit);

	say STDERR "==> Running $case->{name}";
	for (1 .. $case->{runs})
	{
		$postgres->run('SELECT sfopt.clear_result_cache()');
		push @off, milliseconds($case, 'off', $case->{executions});
		push @miss, milliseconds($case, 'on', $case->{executions});
	}
	if ($postgres->run('SELECT count(*) FROM sfopt.result_cache') > 0)
	{
		my $cached = $postgres->run($case->{query});

		$hit = min map { milliseconds($case, 'on', $HITS / 10) } 1 .. 10;
		push @problems, "*** $case->{name}: the cache was not used\n" if $postgres->run('SELECT hits FROM sfopt.result_cache') <= $HITS;
		push @problems, "*** $case->{name}: answers differ\n" if $cached ne $postgres->run('SET sfopt.enabled = off', $case->{query}, 'RESET sfopt.enabled');
	}
	push @rows, [ $case->{name}, (map { sprintf '%.3f', $_ } min(@off), min(@miss)), sprintf('%+.1f%%', 100 * (min(@miss) / min(@off) - 1)),
		$hit ? sprintf('%.3f', $hit) : '-', ratio(min(@off), $hit) ];
}
drop_table($_) for qw(events lookup);

print_table([ 'case', 'off ms', 'miss ms', 'miss', 'hit ms', 'hit' ], @rows);
print "\n", @problems if @problems;
exit(@problems ? 1 : 0);
