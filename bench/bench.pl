#!/usr/bin/perl
# Times the cases on each engine and prints them side by side.  scripts/bench
# provides the server, and a scratch directory as the argument.

use v5.26;
use warnings;
use experimental 'signatures';

use List::Util qw(any none reduce);

use Cases   qw(all_cases headline_cases);
use Measure qw(load_table measure problems);
use Session;

my $BUDGET = 10;    # seconds after which a query is not run again
my @ENGINES = qw(stock tuned duckdb sfopt);
my @RIVALS = grep { $_ ne 'sfopt' } @ENGINES;
my $ROW = '%-17s' . ' %10s' x @ENGINES . ' %9s' x @RIVALS . "  %s\n";

my ($scratch) = @ARGV;
my $postgres = Session->postgres;

sub chosen_cases ()
{
	return headline_cases() unless $ENV{CASES};

	my @cases = grep { $_->{name} =~ /$ENV{CASES}/ } all_cases();
	die "No case matches CASES.  There are: @{[ map { $_->{name} } all_cases() ]}\n" unless @cases;
	return @cases;
}

sub chosen_engines ()
{
	my %chosen = map { $_ => 1 } $ENV{ENGINES} ? split /[, ]+/, $ENV{ENGINES} : @ENGINES;

	for my $name (keys %chosen)
	{
		die "Unknown engine \"$name\".  There are: @ENGINES\n" if none { $_ eq $name } @ENGINES;
	}
	if (!$ENV{DUCKDB} && delete $chosen{duckdb})
	{
		say '*** SKIPPED DuckDB: put duckdb on PATH, or set DUCKDB.';
	}
	return grep { $chosen{$_} } @ENGINES;
}

sub duckdb ()
{
	my $session = Session->duckdb($ENV{DUCKDB}, "$scratch/bench.duckdb");

	$session->run('SET threads = 2');
	return $session;
}

sub copy_to_duckdb ($table)
{
	my $file = "$scratch/$table.csv";
	my $columns = $postgres->run(<<~"SQL");
		SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = '$table'::regclass AND attnum > 0
		SQL

	say STDERR "==> Copying $table to DuckDB";
	$postgres->run("\\copy $table TO '$file' (FORMAT csv)");
	duckdb()->run("CREATE TABLE $table ($columns)", "COPY $table FROM '$file' (HEADER false)", 'CHECKPOINT');
	unlink $file;
	return;
}

# Stock PostgreSQL gets the better of its times without and with JIT.
sub best_result ($case, $engine)
{
	return measure(duckdb(), $case, $engine, $BUDGET) if $engine eq 'duckdb';

	my @results;
	for my $jit ('off', $engine eq 'sfopt' || $case->{no_jit} ? () : 'on')
	{
		my $session = Session->postgres;

		$session->run("SET jit = $jit", "SELECT pg_prewarm('$case->{table}')");
		push @results, measure($session, $case, $engine, $BUDGET);
	}
	return reduce { $a->{ms} <= $b->{ms} ? $a : $b } @results;
}

# Measure one case.  Returns its row of the table, followed by its problems.
sub run_case ($case, $position, @engines)
{
	my (%result, @problems);

	for my $engine (grep { $_ ne 'tuned' || $case->{tuned} } @engines)
	{
		say STDERR "==> [$position] $case->{name}: $engine";
		eval { $result{$engine} = best_result($case, $engine); 1 } or push @problems, "$engine failed: $@";
	}
	push @problems, problems(%result);

	my %ms = map { $_ => $result{$_}{ms} } keys %result;
	my $row = sprintf $ROW, $case->{name},
	  map({ $ms{$_} ? sprintf('%.1f', $ms{$_}) : '-' } @ENGINES),
	  map({ $ms{$_} && $ms{sfopt} ? sprintf('%.2fx', $ms{$_} / $ms{sfopt}) : '-' } @RIVALS),
	  @problems ? 'FAILED' : keys %result > 1 ? 'agree' : 'not compared';

	print STDERR "    $row";
	return ($row, map { "*** $case->{name}: $_" } @problems);
}

my @cases = chosen_cases();
my @engines = chosen_engines();
my $with_duckdb = any { $_ eq 'duckdb' } @engines;
my (%loaded, @rows, @problems);

local $ENV{TZ} = 'UTC';    # for DuckDB, to print times as the server does
$postgres->run('CREATE EXTENSION pg_prewarm');

while (my ($i, $case) = each @cases)
{
	my $table = $case->{table};

	if (!$loaded{$table}++)
	{
		load_table($table);
		copy_to_duckdb($table) if $with_duckdb;
	}

	my ($row, @found) = run_case($case, ($i + 1) . '/' . @cases, @engines);
	push @rows, $row;
	push @problems, @found;

	# Make room on disk and in shared buffers.
	if (none { $_->{table} eq $table } @cases[ $i + 1 .. $#cases ])
	{
		$_->run("DROP TABLE $table") for $postgres, $with_duckdb ? duckdb() : ();
	}
}

print "\n", $postgres->run(<<~"SQL");
	SELECT format('PostgreSQL %s, $ENV{ROWS} rows, shared_buffers = %s, work_mem = %s',
	              current_setting('server_version'),
	              current_setting('shared_buffers'), current_setting('work_mem'))
	SQL
print duckdb()->run(q{SELECT 'DuckDB ' || version()}) if $with_duckdb;
print "\n", sprintf($ROW, 'case', map({ "$_ ms" } @ENGINES), map({ "vs $_" } @RIVALS), 'answers'), @rows;
print "\n", @problems if @problems;
exit(@problems ? 1 : 0);
