# What earlier releases have left in databases: their SQL definitions and their zone maps, both in test/releases.

use strict;
use warnings FATAL => 'all';

use Archive::Tar;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'sfopt.force = on');

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

# All that is known of the extension's objects after these commands, which are then undone.
sub definitions_after
{
	my ($commands) = @_;

	return [ split /\n/, sql("BEGIN; $commands;" . <<'SQL') ];
SELECT pg_describe_object(classid, objid, 0) COLLATE "C" AS object, obj_description(objid, classid::regclass::name),
       (SELECT (CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END, proacl, proparallel, a)::text
        FROM pg_proc LEFT JOIN pg_aggregate a ON aggfnoid = oid WHERE (pg_proc.tableoid, oid) = (classid, objid)),
       (SELECT (relpersistence, relacl, reloptions, relreplident, pg_get_viewdef(c.oid), c.oid = ANY (extconfig),
                ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attnotnull, attstorage, pg_get_expr(adbin, adrelid))::text
                      FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                      WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
                ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1))::text
        FROM pg_class c WHERE (tableoid, c.oid) = (classid, objid))
FROM pg_depend JOIN pg_extension e ON (e.tableoid, e.oid) = (refclassid, refobjid)
WHERE extname = 'sfopt' AND deptype = 'e' ORDER BY object
SQL
}

sub updated_from { my ($version) = @_; return definitions_after("CREATE EXTENSION sfopt VERSION '$version'; ALTER EXTENSION sfopt UPDATE") }

# The version "other" shows that the comparison works while there is but one release.
my $fresh = definitions_after('CREATE EXTENSION sfopt');
isnt("@{ definitions_after('CREATE EXTENSION sfopt VERSION other') }", "@$fresh", 'other definitions are told apart');
is_deeply(updated_from($_), $fresh, "an update from $_ ends in the definitions of a new installation")
	for split /\n/, sql(q{SELECT version FROM pg_available_extension_versions JOIN pg_available_extensions USING (name)
						  WHERE name = 'sfopt' AND version <> default_version});

# The stored pages are of this table, so it can never change.  Each format has one archive.
sql(<<'SQL');
CREATE EXTENSION sfopt;
CREATE TABLE t (id bigint, day date, price numeric, score float8, word text COLLATE "C", tag uuid);
INSERT INTO t SELECT n, date '2030-01-01' + n / 10, nullif(n % 7, 0) * 1.25, n / 8.0, 'w' || n * 37 % 601, md5((n * 37 % 601)::text)::uuid
FROM generate_series(1, 600) n;
CREATE TABLE model AS TABLE t;
VACUUM FREEZE t;
CREATE INDEX map ON t USING zonemap (id, day, price, score, word, tag) WITH (pages_per_zone = 1, bloom = on);
SQL
my %files = map { $_ => $node->data_dir . '/' . sql("SELECT pg_relation_filepath('$_')") } qw(t map);
$files{t_vm} = "$files{t}_vm";
if (sql('SHOW block_size') != 8192 || pack('S', 1) ne pack('v', 1))
{
	diag('*** SKIPPED the stored zone maps, which are of little-endian 8kB pages');
	done_testing();
	exit;
}
my $has_checksums = sql('SHOW data_checksums') eq 'on';
$node->stop;
system_or_bail('pg_checksums', '--disable', '--no-sync', $node->data_dir) if $has_checksums;

# The archive of today's format, among the logs.  A page's LSN and checksum hold only in its own cluster.
my $today = Archive::Tar->new;
$today->add_data($_, slurp_file($files{$_}) =~ s/.{10}(.{8182})/"\0" x 10 . $1/gser, { mtime => 0, uid => 0, gid => 0, uname => '', gname => '' })
	for sort keys %files;
my $name = 'zonemap-' . unpack('x44 L', $today->get_content('map')) . '.tar.gz';
$today->write("$PostgreSQL::Test::Utils::log_path/$name", COMPRESS_GZIP);
ok(-e "test/releases/$name", "the present format is stored; else copy $name from the logs to test/releases");

for my $archive (glob 'test/releases/zonemap-*.tar.gz')
{
	my $stored = Archive::Tar->new($archive);

	$stored->extract_file($_, $files{$_}) or die $stored->error for keys %files;
	$node->start;
	is(sql(q{SELECT DISTINCT state FROM sfopt.check_zonemap('map'), sfopt.zones('map')}), 'exact', "$archive agrees with its table");
	for my $condition ('id = 300', q{day > '2030-02-20'}, 'score < 10', q{word = 'w300'}, q{tag = md5('300')::uuid})
	{
		my $query = "SELECT count(*), sum(price), max(word) FROM %s WHERE $condition";

		is(sql(sprintf $query, 't'), sql(sprintf $query, 'model'), "$condition: the answer");
		like(sql(sprintf "EXPLAIN ANALYZE $query", 't'), qr/Pruned: [1-9]/, "$condition: pruned");
	}
	is(sql(q{DELETE FROM t WHERE id = 9; VACUUM (INDEX_CLEANUP on) t; INSERT INTO t (id) VALUES (-1); SELECT id FROM sfopt.check_zonemap('map'), t WHERE id < 0}),
		-1, 'and it follows writes');
	$node->stop;
}

done_testing();
