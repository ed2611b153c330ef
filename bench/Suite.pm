# What the suites of the benchmark share: the choice of cases and engines,
# DuckDB, and the table of results.  scripts/bench runs each suite with a server
# and a scratch directory as its argument.
package Suite;

use v5.26;
use warnings;
use experimental 'signatures';

use Exporter   qw(import);
use List::Util qw(any max none);

use Session;

our @EXPORT_OK = qw(is_chosen uses duckdb copy_to_duckdb drop_table figure median percent ratio print_table);

my @ENGINES = qw(stock tuned duckdb sfopt);
my @CHOSEN = $ENV{ENGINES} ? split /[, ]+/, $ENV{ENGINES} : @ENGINES;
my ($SCRATCH) = @ARGV;

for my $name (@CHOSEN)
{
	die "Unknown engine \"$name\".  There are: @ENGINES\n" if none { $_ eq $name } @ENGINES;
}

sub is_chosen ($name, $by_default = 1)
{
	return $ENV{CASES} ? scalar($name =~ /$ENV{CASES}/) : $by_default;
}

sub uses ($engine)
{
	return ($engine ne 'duckdb' || $ENV{DUCKDB}) && any { $_ eq $engine } @CHOSEN;
}

sub duckdb ()
{
	local $ENV{TZ} = 'UTC';    # to print times as the server does
	my $session = Session->duckdb($ENV{DUCKDB}, "$SCRATCH/bench.duckdb");

	$session->run('SET threads = 2');
	return $session;
}

sub copy_to_duckdb ($table)
{
	return unless uses('duckdb');

	my $postgres = Session->postgres;
	my $file = "$SCRATCH/$table.csv";
	my $columns = $postgres->run(<<~"SQL");
		SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = '$table'::regclass AND attnum > 0
		SQL

	say STDERR "==> Copying $table to DuckDB";
	$postgres->run("\\copy $table TO '$file' (FORMAT csv)");
	duckdb()->run("CREATE OR REPLACE TABLE $table ($columns)", "COPY $table FROM '$file' (HEADER false, ALLOW_QUOTED_NULLS false)", 'CHECKPOINT');
	unlink $file;
	return;
}

# Makes room on disk and in shared buffers.
sub drop_table ($table)
{
	$_->run("DROP TABLE IF EXISTS $table") for Session->postgres, uses('duckdb') ? duckdb() : ();
	return;
}

sub figure ($number)
{
	return defined $number ? sprintf $number < 10 ? '%.2f' : '%.1f', $number : '-';
}

sub median (@numbers)
{
	my @sorted = sort { $a <=> $b } @numbers;

	return ($sorted[ $#sorted / 2 ] + $sorted[ @sorted / 2 ]) / 2;
}

sub percent ($ratio)
{
	return sprintf '%+.1f%%', 100 * ($ratio - 1);
}

sub ratio ($number, $base)
{
	return $number && $base ? figure($number / $base) . 'x' : '-';
}

# Each row is a reference to its cells, the header first.
sub print_table (@rows)
{
	my @widths = map {
		my $column = $_;
		max map { length $_->[$column] } @rows
	} keys $rows[0]->@*;

	print "\n";
	for my $row (@rows)
	{
		say join '  ', map { sprintf '%*s', $_ ? $widths[$_] : -$widths[$_], $row->[$_] } keys @widths;
	}
	return;
}

1;
