#!/usr/bin/perl
# Shows a few of the benchmark's cases without and with sfopt.  scripts/demo
# provides the server.

use v5.26;
use warnings;
use experimental 'signatures';

use List::Util qw(pairkeys pairs uniq);

use Cases   qw(all_cases zone_cases);
use Measure qw(load_table measure problems);
use Session;

my $BUDGET = 1;    # seconds after which a query is not run again
my $ZONE_MAP = 'CREATE INDEX ON events USING zonemap (ts, user_id, amount)';
my @SHOWN = (
	latest => 'The latest row per user',
	top3 => 'The three latest rows per user',
	pivot_200 => 'A pivot of 200 columns',
	median => 'The median of each of 1,000 groups',
	zone_day => 'One day of events, with a zone map',
	zone_top10 => 'The ten latest events, with a zone map');

# Indent a query or a plan, cut to fit on the screen.
sub abridged ($text)
{
	my @lines = map { s/^(.{92}).{5,}/$1 .../r } split /\n/, $text;

	splice @lines, 3, -3, '       ...' if @lines > 30;
	return map { "    $_\n" } @lines;
}

my %case = map { $_->{name} => $_ } all_cases(), zone_cases();
my $failed = 0;

STDOUT->autoflush;
load_table($_) for uniq map { $case{$_}{table} } pairkeys @SHOWN;
Session->postgres->run($ZONE_MAP);
say "\nThe zone map is: $ZONE_MAP";
say "Each table has $ENV{ROWS} rows.  Each query is timed under an aggregate of all its columns.";

for my $pair (pairs @SHOWN)
{
	my ($name, $title) = @$pair;
	my %result;

	print "\n$title\n", '=' x length $title, "\n\n", abridged($case{$name}{query});
	for my $engine (qw(stock sfopt))
	{
		$result{$engine} = measure(Session->postgres, $case{$name}, $engine, $BUDGET);
		printf "\n%s sfopt: %.1f ms\n", $engine eq 'sfopt' ? 'With' : 'Without', $result{$engine}{ms};
		print abridged($result{$engine}{plan});
	}

	if (my @problems = problems(%result))
	{
		print "\n", map { "*** $_" } @problems;
		$failed = 1;
	}
	else
	{
		printf "\nThe same answer, %.1f times as fast.\n", $result{stock}{ms} / $result{sfopt}{ms};
	}
}
exit $failed;
