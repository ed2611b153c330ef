# Cases in the manner of two public benchmarks, on data of their shape: the
# group-by questions of H2O.ai's db-benchmark, and some kinds of query from
# ClickHouse's ClickBench.  Cases.pm describes the fields.
package WideCases;

use v5.26;
use warnings;
use experimental 'signatures';

use Exporter qw(import);

our @EXPORT_OK = qw(wide_cases);

# Float sums depend on their order, so a summary keeps only their first digits.
sub question ($keys, %aggregate)
{
	my @names = sort keys %aggregate;
	my $columns = join ', ', map { "$aggregate{$_} AS $_" } @names;

	return {
		table => 'groups',
		query => "SELECT $keys, $columns FROM groups GROUP BY $keys",
		summary => join(', ', map({ "count($_)" } split /, /, $keys), map { "(sum($_) / 10)::bigint" } @names)
	};
}

sub clicks ($query, $summary = '*')
{
	return { table => 'hits', query => $query, summary => $summary, any_plan => 1 };
}

sub top_ten ($keys, $aggregate, $condition = 'true')
{
	return clicks("SELECT $keys, $aggregate AS n FROM hits WHERE $condition GROUP BY $keys ORDER BY n DESC LIMIT 10", 'sum(n)::bigint');
}

my @CASES = (
	h2o_1 => question('id1', v1 => 'sum(v1)'),
	h2o_2 => question('id1, id2', v1 => 'sum(v1)'),
	h2o_3 => question('id3', v1 => 'sum(v1)', v3 => 'avg(v3)'),
	h2o_4 => question('id4', v1 => 'avg(v1)', v2 => 'avg(v2)', v3 => 'avg(v3)'),
	h2o_5 => question('id6', v1 => 'sum(v1)', v2 => 'sum(v2)', v3 => 'sum(v3)'),
	h2o_6 => question('id4, id5', middle => 'percentile_cont(0.5) WITHIN GROUP (ORDER BY v3)', spread => 'stddev(v3)'),
	h2o_7 => question('id3', gap => 'max(v1) - min(v2)'),
	h2o_8 => {
		table => 'groups',
		query => 'SELECT id6, v3 FROM (SELECT id6, v3, row_number() OVER (PARTITION BY id6 ORDER BY v3 DESC) AS rn '
		  . 'FROM groups WHERE v3 IS NOT NULL) AS numbered WHERE rn <= 2',
		summary => 'count(id6), (sum(v3) / 10)::bigint'
	},
	h2o_9 => question('id2, id4', fit => '1000 * power(corr(v1, v2), 2)'),
	h2o_10 => question('id1, id2, id3, id4, id5, id6', v3 => 'sum(v3)', n => 'count(*)'),

	click_filter => clicks('SELECT count(*) AS n FROM hits WHERE campaign <> 0'),
	click_totals => clicks('SELECT sum(campaign) AS c, count(*) AS n, avg(width)::bigint AS w FROM hits'),
	click_visitors => clicks('SELECT count(DISTINCT visitor) AS n FROM hits'),
	click_phrases => clicks('SELECT count(DISTINCT phrase) AS n FROM hits'),
	click_like => clicks(q{SELECT count(*) AS n FROM hits WHERE url LIKE '%/page/77%'}),
	click_ilike => clicks(q{SELECT count(*) AS n FROM hits WHERE url ILIKE '%/PAGE/77%'}),
	click_lookup => clicks('SELECT id, url FROM hits WHERE site = 4711 AND width > 1900', 'count(url), sum(id)'),
	click_first => clicks(q{SELECT id, phrase FROM hits WHERE phrase <> '' ORDER BY ts LIMIT 10}, 'sum(id), max(phrase)'),
	click_latest => clicks('SELECT id, url FROM hits ORDER BY ts DESC, id LIMIT 1000', 'sum(id), max(url)'),
	click_distinct => clicks('SELECT DISTINCT region, width FROM hits', 'count(*), sum(region), sum(width)'),
	click_local_days => top_ten(q{date_trunc('day', ts AT TIME ZONE 'UTC' AT TIME ZONE 'America/New_York')}, 'count(*)'),
	click_regions => top_ten('region', 'count(DISTINCT visitor)'),
	click_top_phrases => top_ten('phrase', 'count(*)', q{phrase <> ''}),
	click_top_visitors => top_ten('visitor', 'count(*)'),
	click_top_pairs => top_ten('visitor, phrase', 'count(*)'),
	click_top_urls => top_ten('url', 'count(*)'),
	click_lengths => top_ten('site', 'sum(length(url))', q{url <> ''}),
	click_minutes => top_ten(q{date_trunc('minute', ts)}, 'count(*)', 'site < 100 AND campaign = 0'),
);

sub wide_cases () { return @CASES }

1;
