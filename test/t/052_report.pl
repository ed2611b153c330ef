# sfopt.report(), as a headless browser draws it.

use strict;
use warnings FATAL => 'all';

use File::Spec;
use IPC::Run;
use JSON::PP qw(decode_json);
use List::Util qw(first max sum);
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node $LOG_TABLE);
use Test::More;

my $chromium = first { -x } map { ("$_/chromium", "$_/chromium-browser") } File::Spec->path;
if (!$chromium)
{
	diag '*** SKIPPED the tests of the report: chromium is not on PATH.';
	plan skip_all => 'no chromium';
}

my $node = start_node('main', 'sfopt.recluster_interval = 0', 'sfopt.refresh_interval = 0', 'sfopt.history_min_duration = 1h',
	'client_encoding = UTF8', 'max_prepared_transactions = 1');
my $scratch = PostgreSQL::Test::Utils::tempdir;
my $probe = slurp_file('test/report_probe.js');
my $pages = 0;

# What test/report_probe.js sees in the page that these commands print.
sub browse
{
	my ($commands, @options) = @_;
	my $html = $node->safe_psql('postgres', $commands);
	my $file = "$scratch/" . ++$pages . '.html';

	unlike($html, qr/[^\0-\x7F]/, 'the page is ASCII');
	append_to_file($file, $html =~ s{</title>}{</title><script>$probe</script>}r);
	IPC::Run::run(
		[ $chromium, qw(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
			--disable-sync), '--window-size=1100,900', "--user-data-dir=$scratch/profile", @options, '--dump-dom', "file://$file" ],
		'>', \my $document, '2>', \my $errors, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	my ($encoded) = $document =~ /<html[^>]* data-seen="([^"]*)"/ or die "chromium drew nothing: $errors";
	my $seen = decode_json($encoded =~ s/%(..)/chr hex $1/ger);

	is_deeply($seen->{problems}, [], 'and is drawn without a fault') or diag explain $seen->{problems};
	return $seen;
}

sub has
{
	my ($list, $pattern, $name) = @_;

	return like(join("\n", @$list), $pattern, $name);
}

$node->safe_psql('postgres', 'CREATE EXTENSION sfopt');
my $seen = browse('SELECT sfopt.report()');
is_deeply($seen->{sections}, [ 'Top queries', 'Load over time', 'Zone maps', 'Materializations' ], 'a bare server has every section');
has($seen->{notes}, qr/CREATE EXTENSION pg_stat_statements.*Add sfopt to shared_preload_libraries.*no zone map.*There are none/s, 'each says why it is empty');
is($seen->{scheme}, 'light', 'in light');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'sfopt, pg_stat_statements'});
$node->restart;

my $name = '</script><img src=x><!--';
my $text = "SELECT 1 AS \"$name\", count(*) /* <script>throw 1</script> \\ \x{e9} \x{2028} \x{1F600} */ FROM log";
utf8::encode(my $sql = $text);
$node->safe_psql('postgres', qq{
	CREATE EXTENSION pg_stat_statements; $LOG_TABLE;
	CREATE INDEX log_map ON log USING zonemap (id, code) WITH (pages_per_zone = 1);
	CREATE TABLE "$name" AS SELECT '$name' AS "<img src=y>", NULL::int AS nothing;
	CREATE INDEX "<img src=z>" ON "$name" USING zonemap ("<img src=y>", nothing);
	CREATE TABLE many (id int) PARTITION BY LIST (id);
	SELECT format('CREATE TABLE many_%s PARTITION OF many FOR VALUES IN (%1\$s)', n) FROM generate_series(1, 200) n \\gexec
	CREATE INDEX ON many USING zonemap (id);
	CREATE TABLE guarded AS SELECT 1 AS id;
	CREATE INDEX ON guarded USING zonemap (id);
	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
	CREATE ROLE ann;
	GRANT SELECT ON log, guarded TO ann;
	SELECT sfopt.materialize('daily', 'SELECT k, count(*) FROM log GROUP BY k');
	SELECT sfopt.materialize('"<img src=m>"', 'SELECT count(*) FROM daily JOIN log USING (k)');
	SELECT sfopt.materialize('calm', 'SELECT count(*) FROM "$name"');
	UPDATE log SET k = 1 WHERE id = 20000;
	VACUUM log, "$name";
	SELECT pg_stat_statements_reset(), sfopt.reset_query_history();
	SET sfopt.history_min_duration = 0;
	$sql;
	SET ROLE ann;
	SELECT max(k) FROM log, pg_sleep(0.05)});
$node->psql('postgres', 'SELEC', stderr => \my $ignored);

my $before = $node->safe_psql('postgres', 'SELECT sum(total_elapsed_time), extract(epoch FROM max(end_time) - min(start_time)) FROM sfopt.query_history');
$seen = browse('SELECT sfopt.report()', '--blink-settings=preferredColorScheme=0');
is($seen->{scheme}, 'dark', 'in dark');
ok(scalar(grep { $_ eq $text =~ s/1 AS/\$1 AS/r } @{ $seen->{queries} }), 'query text stays text');
is($seen->{dots}, scalar @{ $seen->{queries} }, 'each query is on the plot');
is(sum(map { /(\d+) failed/ } @{ $seen->{load} }), 1, 'the load shows the failure');
my ($milliseconds, $seconds) = split /\|/, $before;
cmp_ok(abs(sum(map { /([\d.]+) running/ } @{ $seen->{load} }) * max($seconds, 6) / 60 * 1000 / $milliseconds - 1), '<', 0.02, 'and adds up to the history');
is(scalar keys %{ $seen->{maps} }, 203, 'each zone map is there');
cmp_ok($seen->{height}, '<', 3000, 'most are folded away');
has($seen->{maps}{'public.log_map'}, qr/^109 zones of public.log\nid0%\ncode100%$/, 'an ordered column overlaps nowhere, a scattered one everywhere');
has($seen->{maps}{'public."<img src=z>"'}, qr/\Q$name\E.*<img src=y>/s, 'names stay text');
has($seen->{steps}, qr/^public.\Q$_->[0]\E\n$_->[1]/m, "$_->[0] in the graph")
  for [ daily => 'stale, .* old' ], [ '"<img src=m>"' => 'stale' ], [ calm => 'fresh$' ], [ log => 'table' ];
is($seen->{edges}, 4, 'with its edges');

my $report = $node->safe_psql('postgres', 'SET ROLE ann; SELECT sfopt.report()');
unlike($report, qr/throw 1|many_|guarded|src=y/, 'the page has no text or zone map that its role may not see');

$node->append_conf('postgresql.conf', 'shared_preload_libraries = sfopt');
$node->restart;
$node->safe_psql('postgres', "SET sfopt.history_min_duration = 0; $sql; SET ROLE ann; SELECT min(k) FROM log");
$node->safe_psql('postgres', q{BEGIN; LOCK log; PREPARE TRANSACTION 'stuck'});
$seen = browse('SET ROLE ann; SELECT sfopt.report()');
$node->safe_psql('postgres', q{ROLLBACK PREPARED 'stuck'});
is_deeply([ sort @{ $seen->{queries} } ], [ '<insufficient privilege>', 'SELECT min(k) FROM log' ], 'without pg_stat_statements, the history stands in');
is_deeply($seen->{maps}, { 'public.log_map' => ['Not available: another session has locked a table.'] }, 'a locked table holds nothing up');

$seen = browse("SET sfopt.enabled = off; SELECT sfopt.report(\$\$$sql JOIN \"$name\" ON true WHERE id <= 10\$\$)");
is_deeply($seen->{queries}, ["$text JOIN \"$name\" ON true WHERE id <= 10"], 'a profile has its query');
has($seen->{operators}, qr/\A1 Aggregate: 10 \x{2192} 1 row\n2 Nested Loop: .*\n3 Seq Scan: .*\n3 Seq Scan: [^\n]*\z/, 'and its tree');
is($node->safe_psql('postgres', q{SELECT sfopt.report('DELETE FROM log') IS NULL; SELECT count(*) FROM log}), "f\n20000", 'a write is rolled back');
like(($node->psql('postgres', q{SET ROLE ann; SELECT sfopt.report('TABLE many')}))[2], qr/permission denied for table many/, 'an error is passed on');

$node->stop;
done_testing();
