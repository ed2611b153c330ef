#!/usr/bin/perl
# The suite for spellings: every query of test/corpus without and with sfopt, at
# the corpus's own size and with the server's default settings for sfopt.

use v5.26;
use warnings;
use experimental 'signatures';

use List::Util qw(min sum0);

use Measure qw(seconds);
use Session;
use Suite qw(is_chosen figure ratio print_table);

my $BUDGET = 1;    # seconds after which a query is not run again
my $MAX_RUNS = 7;
my $FAST = 2;
my $SLOWER = 0.9;    # what is closer to 1 is noise

sub read_entries ($file)
{
	open my $handle, '<', $file or die "$file: $!\n";
	my $text = do { local $/ = undef; <$handle> };
	close $handle;

	return map {
		my ($name, $expect, $query) = /^-- name: (\w+) \| expect: (\w+)(.*);/s;
		$name ? { name => "corpus_$name", expect => $expect, query => $query =~ s/\n--[^\n]*//gr } : ()
	} split /(?=-- name: )/, $text;
}

# The two take turns.  The rows are formatted, and then dropped.
sub best_times ($session, $query)
{
	my %seconds = (off => [], on => []);

	while ($seconds{off}->@* < 2 || ($seconds{off}->@* < $MAX_RUNS && sum0($seconds{off}->@*) < $BUDGET))
	{
		for my $setting (qw(off on))
		{
			$session->run("SET sfopt.enabled = $setting");
			push $seconds{$setting}->@*, seconds($session, "COPY ($query) TO '/dev/null'");
		}
	}
	return map { 1000 * min($seconds{$_}->@*) } qw(off on);
}

my @entries = grep { is_chosen($_->{name}, 0) } map { read_entries("test/corpus/$_.sql") } qw(dedup pivot median prune)
  or exit;
my $session = Session->postgres;
my (@rows, %count);

say STDERR '==> Loading the corpus';
$session->run(
	'CREATE SCHEMA corpus',
	'SET search_path = corpus',
	"\\i test/corpus/fixture.sql\n",
	map({ "CREATE INDEX ON $_ USING zonemap (ts, id, user_id, event)" } qw(events events_part)));

for my $entry (@entries)
{
	my ($stock, $sfopt) = best_times($session, $entry->{query});
	my %nodes = map { $_ => 1 } $session->run("EXPLAIN $entry->{query}") =~ /\(Sfopt(\w+)\)/g;
	my $is_fast = $entry->{expect} eq 'fast';
	my $verdict = $stock < $SLOWER * $sfopt ? 'SLOWER' : $is_fast && $stock < $FAST * $sfopt ? 'missed' : '';

	delete $nodes{HeapScan};
	$count{$verdict}++;
	$count{fast} += $is_fast;
	$count{met} += $is_fast && !$verdict;
	push @rows, [ $entry->@{qw(name expect)}, figure($stock), figure($sfopt), ratio($stock, $sfopt), join(',', sort keys %nodes), $verdict ];
	say STDERR "    $rows[-1]->@*";
}
$session->run('DROP SCHEMA corpus CASCADE');

print_table([ 'entry', 'expect', 'stock ms', 'sfopt ms', 'vs stock', 'nodes', '' ], @rows);
printf "\n%d of %d fast entries are at least %dx as fast, and %d of all %d are slower.\n",
  $count{met}, $count{fast}, $FAST, $count{SLOWER} // 0, scalar @rows;
