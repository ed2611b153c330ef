#!/usr/bin/perl
# The suite for latest rows, pivots and medians: times each case on each engine.

use v5.26;
use warnings;
use experimental 'signatures';

use List::Util qw(max none reduce);

use Cases   qw(all_cases);
use Measure qw(load_table measure problems);
use Session;
use Suite qw(is_chosen uses duckdb copy_to_duckdb drop_table figure ratio print_table);

my $BUDGET = max(10, $ENV{ROWS} / 1e6);    # seconds after which a query is not run again
my @RIVALS = qw(stock tuned duckdb);
my @ENGINES = (@RIVALS, 'sfopt');

sub takes_part ($engine, $case)
{
	return uses($engine) && ($engine ne 'tuned' || $case->{tuned}) && !$case->{"no_$engine"};
}

# Stock PostgreSQL gets the better of its times without and with JIT.
sub best_result ($case, $engine)
{
	return measure(duckdb(), $case, $engine, $BUDGET) if $engine eq 'duckdb';

	my @results;
	for my $jit ('DEFAULT', $engine eq 'sfopt' || $case->{no_jit} ? () : 'on')
	{
		my $session = Session->postgres;

		$session->run("SET jit = $jit", "SELECT pg_prewarm('$case->{table}')");
		push @results, measure($session, $case, $engine, $BUDGET);
	}
	return reduce { $a->{ms} <= $b->{ms} ? $a : $b } @results;
}

# Measure one case.  Returns its row of the table, followed by its problems.
sub run_case ($case, $position)
{
	my (%result, @problems);

	for my $engine (grep { takes_part($_, $case) } @ENGINES)
	{
		say STDERR "==> [$position] $case->{name}: $engine";
		eval { $result{$engine} = best_result($case, $engine); 1 } or push @problems, "$engine failed: $@";
	}
	push @problems, problems(%result);

	my %ms = map { $_ => $result{$_}{ms} } keys %result;
	my @row = (
		$case->{name},
		map({ figure($ms{$_}) } @ENGINES),
		map({ ratio($ms{$_}, $ms{sfopt}) } @RIVALS),
		@problems ? 'FAILED' : keys %result > 1 ? 'agree' : 'not compared');

	say STDERR "    @row";
	return (\@row, map { "*** $case->{name}: $_" } @problems);
}

my @cases = grep { is_chosen($_->{name}, $_->{headline}) } all_cases() or exit;
my (%loaded, @rows, @problems);

while (my ($i, $case) = each @cases)
{
	my $table = $case->{table};

	if (!$loaded{$table}++)
	{
		load_table($table);
		copy_to_duckdb($table);
	}

	my ($row, @found) = run_case($case, ($i + 1) . '/' . @cases);
	push @rows, $row;
	push @problems, @found;
	drop_table($table) if none { $_->{table} eq $table } @cases[ $i + 1 .. $#cases ];
}

print_table([ 'case', map({ "$_ ms" } @ENGINES), map({ "vs $_" } @RIVALS), 'answers' ], @rows);
print "\n", @problems if @problems;
exit(@problems ? 1 : 0);
