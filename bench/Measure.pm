# Loads tables, times a case on an engine, and checks the outcome.
package Measure;

use v5.26;
use warnings;
use experimental 'signatures';

use Exporter    qw(import);
use List::Util  qw(min sum0 uniq);
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

use Session;

our @EXPORT_OK = qw(load_table measure problems seconds);

my $MAX_RUNS = 4;

# The ways to issue a query.  Only "timed" is timed, and the answer is whatever
# it and "after" print.
my %THROUGH = (
	select => { timed => 'SELECT {summary} FROM ({query}) AS result' },
	cold => { before => q{CALL source.uncache('{table}')}, timed => 'SELECT {summary} FROM ({query}) AS result' },
	view => {
		before => 'CREATE TEMP VIEW result AS {query}',
		timed => 'SELECT {summary} FROM result',
		after => 'DROP VIEW result'
	},
	prepared => {
		before => 'PREPARE result AS SELECT {summary} FROM ({query}) AS result',
		timed => 'EXECUTE result',
		after => 'DEALLOCATE result'
	},
	create_as => {
		timed => 'CREATE TABLE result AS {query}',
		after => 'SELECT {summary} FROM result; DROP TABLE result'
	},
	insert => {
		before => 'CREATE TABLE result AS SELECT * FROM ({query}) AS shape LIMIT 0',
		timed => 'INSERT INTO result SELECT * FROM ({query}) AS result',
		after => 'SELECT {summary} FROM result; DROP TABLE result'
	});

sub load_table ($table)
{
	say STDERR "==> Loading $table";
	Session->postgres->run(
		"CREATE TABLE $table WITH (autovacuum_enabled = off) AS TABLE source.$table",
		$table =~ /_raw$/ ? () : "VACUUM (FREEZE, ANALYZE) $table",
		'CHECKPOINT');
	return;
}

sub seconds ($session, @statements)
{
	my $start = clock_gettime(CLOCK_MONOTONIC);

	$session->run(@statements);
	return clock_gettime(CLOCK_MONOTONIC) - $start;
}

# Run a case in a session, again and again while that takes less than $budget
# seconds.  Returns the best time in ms, the distinct answers and the plan.
sub measure ($session, $case, $engine, $budget)
{
	my %part = (query => $case->{$engine} // $case->{query}, $case->%{qw(summary table)});
	my %step = $THROUGH{ $case->{through} // 'select' }->%*;
	my (@seconds, @answers, $plan, $query_plan);

	s/\{(query|summary|table)\}/$part{$1}/g for values %step;

	if ($engine ne 'duckdb')
	{
		$session->run('SET sfopt.enabled = ' . ($engine eq 'sfopt' ? 'on' : 'off'));
		$session->run("SET work_mem = '$case->{work_mem}'") if $case->{work_mem};
		$query_plan = $session->run("EXPLAIN (COSTS OFF) $part{query}");
	}
	while (@seconds < ($case->{runs} // $MAX_RUNS) && sum0(@seconds) < $budget)
	{
		$session->run($step{before} // ());

		my $start = clock_gettime(CLOCK_MONOTONIC);
		my $answer = $session->run($step{timed});
		push @seconds, clock_gettime(CLOCK_MONOTONIC) - $start;

		push @answers, $answer . $session->run($step{after} // ());
	}
	if ($engine ne 'duckdb')
	{
		$session->run('SET client_min_messages = error', 'BEGIN', $step{before} // ());
		$plan = $session->run("EXPLAIN (COSTS OFF) $step{timed}", 'ROLLBACK');
	}
	return { ms => 1000 * min(@seconds), answers => [ uniq @answers ], plan => $plan, query_plan => $query_plan, $case->%{any_plan} };
}

# What is wrong with the measurements of one case, given by engine.
sub problems (%result)
{
	my @answers;
	my @problems;

	for my $engine (sort keys %result)
	{
		push @answers, map { sprintf '  %-7s %s', $engine, $_ } $result{$engine}{answers}->@*;
	}
	push @problems, join '', "the answers differ:\n", @answers
	  if uniq(map { $_->{answers}->@* } values %result) > 1;

	# The query is also planned alone, lest a node for the summary pass for its own.
	push @problems, "the plan has no Sfopt node\n"
	  if $result{sfopt} && !$result{sfopt}{any_plan} && grep { !/\(Sfopt/ } $result{sfopt}->@{qw(plan query_plan)};

	return @problems;
}

1;
