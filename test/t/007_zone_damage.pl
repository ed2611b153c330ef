# Damage to any kind of page gives an error that names the cure, and never a crash.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node);
use Test::More;

# The server's own checksums would find most of this first.
my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'sfopt.force = on',
	'ignore_checksum_failure = on', 'client_min_messages = error');
my $page_size = $node->safe_psql('postgres', 'SHOW block_size');

# Pages are added in this order.  Their data follows two headers.
my %blocks = (meta => 0, top => 1, branch => 2, leaf => 3, filter => 4);
my $data = 40;

srand 1;
sub noise { return pack 'C*', map { rand 256 } 1 .. shift }

sub overwrite
{
	my ($block, $offset, $bytes) = @_;

	return sub { substr $_, $block * $page_size + $offset, length $bytes, $bytes };
}

sub flip
{
	my ($block, $offset) = @_;

	return sub { vec($_, 8 * ($block * $page_size + $offset) + 2, 1) ^= 1 };
}

# What spoils the contents of a file.  Every use of the index must notice.
my %loud = (
	empty_file => sub { $_ = '' },
	short_file => sub { $_ = substr $_, 0, $blocks{leaf} * $page_size },
	version => overwrite($blocks{meta}, $data + 4, pack 'L', 999),
	filter_end => overwrite($blocks{filter}, 12, pack 'S', $data),
	misplaced => sub { overwrite($blocks{leaf}, 0, substr $_, $blocks{branch} * $page_size, $page_size)->() });
for my $kind (sort keys %blocks)
{
	$loud{"${kind}_zeroed"} = overwrite($blocks{$kind}, 0, "\0" x $page_size);
	$loud{"${kind}_random"} = overwrite($blocks{$kind}, 0, noise($page_size));
	$loud{"${kind}_link"} = flip($blocks{$kind}, $data - 4);
	next if $kind eq 'filter';
	$loud{"${kind}_noise"} = overwrite($blocks{$kind}, $data, noise($page_size - $data));
	$loud{"${kind}_bit"} = flip($blocks{$kind}, $data + 33);
}

# Only the check can notice these.
my %stale;
my %quiet = (
	filled_filter => overwrite($blocks{filter}, $data, "\xFF" x ($page_size - $data)),
	stale_bounds => sub { $_ = $stale{stale_bounds} },
	stale_totals => sub { $_ = $stale{stale_totals} });
my %damage = (%loud, %quiet, zeroed_filter => overwrite($blocks{filter}, $data, "\0" x ($page_size - $data)));

$node->safe_psql('postgres', join ';', 'CREATE EXTENSION sfopt', (map { qq{
	CREATE TABLE $_ AS SELECT (n * 2)::text AS a FROM generate_series(1000, 1400) n;
	VACUUM $_;
	CREATE INDEX ${_}_map ON $_ USING zonemap (a) WITH (pages_per_zone = 1, bloom = on)} } sort keys %damage), 'CHECKPOINT');
my %files = map { split /\|/ } split /\n/, $node->safe_psql('postgres',
	q{SELECT indrelid::regclass, pg_relation_filepath(indexrelid) FROM pg_index WHERE indexrelid::regclass::text ~ '_map$'});
$_ = $node->data_dir . "/$_" for values %files;

$stale{$_} = slurp_file($files{$_}) for qw(stale_bounds stale_totals);
$node->safe_psql('postgres', q{INSERT INTO stale_bounds VALUES ('9'); DELETE FROM stale_totals WHERE a = '2100'; VACUUM (INDEX_CLEANUP on) stale_totals});
my $has_checksums = $node->safe_psql('postgres', 'SHOW data_checksums') eq 'on';
$node->stop;
system_or_bail('pg_checksums', '--enable', '--no-sync', $node->data_dir) if !$has_checksums;
for my $name (keys %damage)
{
	local $_ = slurp_file($files{$name});

	$damage{$name}->();
	unlink $files{$name};
	append_to_file($files{$name}, $_);
}
$node->start;

sub cures_named
{
	my ($commands) = @_;
	my (undef, undef, $errors) = $node->psql('postgres', $commands, on_error_stop => 0);

	note($errors);
	return scalar(() = $errors =~ /^HINT: .*REINDEX/mg);
}

is($node->safe_psql('postgres', q{SELECT a FROM zeroed_filter WHERE a = '2010'}), 2010, 'a filter that is all zeros loses no row');
like(($node->psql('postgres', q{SET ignore_checksum_failure = off; SELECT a FROM filled_filter WHERE a = '2010'}))[2],
	qr/invalid page in block $blocks{filter}\b.*REINDEX/s, q{the server's checksums cover filters});

for my $name (sort(keys %loud), sort keys %quiet)
{
	my $check = "SELECT sfopt.check_zonemap('${name}_map');";
	my $query = "SELECT a FROM $name WHERE a = '2010';";

	is(cures_named("$check $query"), $loud{$name} ? 2 : 1, "$name: noticed");
	is($node->safe_psql('postgres', "REINDEX INDEX ${name}_map; $check $query"), "\n2010", "$name: cured");
}

unlike(slurp_file($node->logfile), qr/terminated by signal/, 'no crash');
$node->stop;
done_testing();
