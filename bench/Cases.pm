# What the benchmark and the demo run.  A case has these fields:
#
#   name      what CASES is matched against
#   table     the one table it reads, from workload.sql
#   query     the SQL as a user would write it
#   summary   aggregates over every column of the query, which reduce it to one
#             row that prints alike in PostgreSQL and DuckDB
#   tuned     hand-tuned SQL for stock PostgreSQL, if there is any
#   duckdb    SQL for DuckDB, if not the query
#   sfopt     SQL for sfopt, if not the query
#   through   how the query is issued, if not directly; see Measure.pm
#   no_duckdb true if DuckDB has no counterpart
#   any_plan  true if sfopt may leave it to the stock plan
#   work_mem  if not the server's
#   runs      the most times to run it, if not four
#   no_jit    true to spare stock PostgreSQL a second try with JIT
package Cases;

use v5.26;
use warnings;
use experimental 'signatures';

use Exporter   qw(import);
use List::Util qw(min pairmap);

use WideCases qw(wide_cases);

our @EXPORT_OK = qw(all_cases zone_cases);

# The latest row, or the latest few, per key.
sub latest (%option)
{
	my $table = $option{table} // 'profiles';
	my $key = $option{key} // 'user_id';
	my $order = $option{order} // 'ts DESC';
	my $bound = $option{bound} // '= 1';
	my $checks = $option{checks} // 'sum(user_id)';

	return (
		table => $table,
		query => <<~"SQL",
			SELECT *
			FROM (SELECT *, row_number() OVER (PARTITION BY $key ORDER BY $order) AS rn
			      FROM $table) AS numbered
			WHERE rn $bound
			SQL
		summary => profile_summary("$checks, sum(rn)"),
		tuned => $option{order} || $option{bound} ? undef : <<~"SQL");
			SELECT $table.*, 1 AS rn
			FROM $table JOIN (SELECT $key, max(ts) AS ts FROM $table GROUP BY $key) AS newest
			USING ($key, ts)
			SQL
}

sub profile_summary ($checks)
{
	return 'count(*), sum(id), min(ts), sum(length(plan)), sum(length(country)), '
	  . "sum(length(device)), sum(score), sum(mrr), $checks";
}

# One column for each of the first "width" event names.
sub pivot ($width, %option)
{
	my $table = $option{table} // 'events';
	my $cell = $option{cell} // q{sum(CASE WHEN event = '%s' THEN amount END)};
	my $checks = $option{checks} // 'sum(user_id)';
	my @events = map { "event_$_" } 0 .. $width - 1;

	my $select = sub ($filter, @names) {
		my $cells = join ",\n       ", map { sprintf($cell, $_) . " AS $_" } @names;
		return "SELECT user_id,\n       $cells\nFROM $table$filter\nGROUP BY user_id\n";
	};
	my @batches = map { [ @events[ $_ * 100 .. min($_ * 100 + 99, $#events) ] ] } 0 .. $#events / 100;
	my @joined = map { '(' . $select->(' WHERE event IN ' . sql_list(@$_), @$_) . ") AS from_$_->[0]" } @batches;

	# A thousand sums would cost more than the pivot should, so every hundredth
	# column shares one.  Nine cells in ten are NULL, and most values still count.
	my @sums = map {
		my $i = $_;
		'sum(greatest(' . join(', ', map { $_->[$i] // () } @batches) . '))'
	} 0 .. 99;

	return (
		table => $table,
		query => $select->('', @events),
		summary => join(', ', 'count(*)', $checks, @sums),
		duckdb => "PIVOT $table ON event IN " . sql_list(@events) . ' USING sum(amount) GROUP BY user_id',
		no_jit => 1,

		# The batches' filters would lose users unless every name has a column.
		tuned => $width < 1000 ? undef
		: 'SELECT * FROM ' . shift(@joined) . join('', map { "\nFULL JOIN $_ USING (user_id)" } @joined));
}

sub sql_list (@strings)
{
	return '(' . join(', ', map { "'$_'" } @strings) . ')';
}

my $MEDIAN = 'percentile_cont(0.5) WITHIN GROUP (ORDER BY sec_diff)';
my $MOSTLY_ZERO = 'count(*) FILTER (WHERE sec_diff = 0) * 2 > count(*)';
my $EVENT_SUMMARY = 'count(*), sum(substr(event, 7)::int)';

sub medians ($aggregate)
{
	return "SELECT event, $aggregate AS median\nFROM gaps\nGROUP BY event\n";
}

sub events_having ($condition)
{
	return "SELECT event\nFROM gaps\nGROUP BY event\nHAVING $condition\n";
}

sub last_values_by ($aggregate)
{
	return "SELECT user_id, $aggregate(plan, ts) AS plan, $aggregate(score, ts) AS score FROM profiles GROUP BY user_id";
}

sub totals ($key)
{
	return (
		table => 'events',
		query => "SELECT $key, count(*) AS n, sum(amount) AS total, max(ts) AS ts FROM events GROUP BY $key",
		summary => "count($key), sum(n * total), min(ts)");
}

my %median = (
	table => 'gaps',
	query => medians($MEDIAN),
	summary => "$EVENT_SUMMARY, sum(median * 2)::bigint");
my %majority = (table => 'gaps', query => events_having($MOSTLY_ZERO), summary => $EVENT_SUMMARY);

my %last_values = (
	table => 'profiles',
	query => 'SELECT user_id, plan, score FROM (SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY ts DESC) AS rn '
	  . 'FROM profiles) AS numbered WHERE rn = 1',
	summary => 'count(*), sum(user_id), sum(length(plan)), sum(score)');
my %cold = (through => 'cold', no_duckdb => 1, no_jit => 1);

my @HEADLINE = (
	latest => { latest() },
	distinct_on => {
		latest(),
		query => 'SELECT DISTINCT ON (user_id) * FROM profiles ORDER BY user_id, ts DESC',
		summary => profile_summary('sum(user_id)')
	},
	top3 => { latest(bound => '<= 3') },
	latest_4mb => { latest(), work_mem => '4MB' },
	pivot => { pivot(1000) },
	pivot_4mb => { pivot(1000), work_mem => '4MB' },
	median => {%median},
	median_direct => { %median, sfopt => medians('sfopt.median(sec_diff)') },
	median_is_zero => { %majority, query => events_having("$MEDIAN = 0"), tuned => $majority{query} },
	count_filter => {%majority},
	majority_ratio => { %majority, sfopt => events_having('sfopt.majority_ratio(sec_diff = 0) > 0.5') },
);

my @FURTHER = (
	latest_text => { latest(table => 'profiles_text', checks => 'sum(length(user_id))') },
	latest_icu => { latest(table => 'profiles_icu', checks => 'sum(length(user_id))') },
	latest_uuid => { latest(table => 'profiles_uuid', checks => 'count(user_id)') },
	latest_composite => {
		latest(table => 'profiles_composite', key => 'tenant, user_id', checks => 'sum(length(tenant) + user_id)')
	},
	latest_sparse => { latest(table => 'profiles_sparse') },
	latest_nulls => { latest(table => 'profiles_nulls', order => 'ts DESC NULLS LAST, id DESC') },
	latest_shuffled => { latest(table => 'profiles_shuffled') },
	latest_skewed => { latest(table => 'profiles_skewed') },
	latest_unique => { latest(table => 'profiles_unique') },
	latest_wide => { latest(table => 'profiles_wide', checks => 'sum(user_id), sum(length(notes))') },
	latest_tiny => { latest(table => 'profiles_tiny') },
	latest_raw => { latest(table => 'profiles_raw') },
	latest_view => { latest(), through => 'view' },
	latest_prepared => { latest(), through => 'prepared' },
	latest_create_as => { latest(), through => 'create_as' },
	latest_insert => { latest(), through => 'insert' },
	latest_cold => { latest(), %cold },
	latest_values => {%last_values},
	latest_values_direct => { %last_values, duckdb => last_values_by('max_by'), sfopt => last_values_by('sfopt.max_by') },

	pivot_64mb => { pivot(1000), work_mem => '64MB' },
	pivot_200 => { pivot(200) },
	pivot_filter => { pivot(100, cell => q{sum(amount) FILTER (WHERE event = '%s')}) },
	pivot_text => { pivot(100, table => 'events_text', checks => 'sum(length(user_id))') },
	pivot_numeric => { pivot(100, table => 'events_numeric') },
	pivot_uuid => { pivot(100, table => 'events_uuid', checks => 'count(user_id)') },
	pivot_sparse => { pivot(100, table => 'events_sparse') },
	pivot_nulls => { pivot(100, table => 'events_nulls') },
	pivot_skewed => { pivot(100, table => 'events_skewed') },
	pivot_wide => { pivot(100, table => 'events_wide') },
	pivot_tiny => { pivot(100, table => 'events_tiny') },
	pivot_raw => { pivot(100, table => 'events_raw') },
	pivot_view => { pivot(100), through => 'view' },
	pivot_prepared => { pivot(100), through => 'prepared' },
	pivot_create_as => { pivot(100), through => 'create_as' },
	pivot_insert => { pivot(100), through => 'insert' },
	pivot_cold => { pivot(100), %cold },
	pivot_direct => {
		table => 'events',
		query => "SELECT user_id, sfopt.pivot_sum(event, amount, '{"
		  . join(',', map { "event_$_" } 0 .. 999)
		  . "}') AS cells FROM events GROUP BY user_id",
		summary => 'count(*), sum(user_id), sum(cells[1]), sum(cells[1000])',
		no_duckdb => 1
	},

	median_view => { %median, through => 'view' },
	median_prepared => { %median, through => 'prepared' },
	median_create_as => { %median, through => 'create_as' },
	median_insert => { %median, through => 'insert' },
	median_cold => { %median, %cold },
	count_filter_direct => { %majority, sfopt => events_having('sfopt.count_if(sec_diff = 0) * 2 > count(*)') },

	group_few => { totals('event') },
	group_many => { totals('user_id') },
	group_unique => { totals('id') },
);

sub filtered ($condition)
{
	return (
		query => "SELECT count(*) AS n, sum(amount) AS total FROM events WHERE $condition",
		summary => 'n, coalesce(total, 0)');
}

my @ZONE = (
	zone_hour => { filtered(q{ts >= '2026-01-20 10:00:00+00' AND ts < '2026-01-20 11:00:00+00'}) },
	zone_month => { filtered(q{ts >= '2026-01-02 00:00:00+00' AND ts < '2026-02-02 00:00:00+00'}) },
	zone_day => { filtered(q{ts::date = '2026-01-20'}) },
	zone_top10 => {
		query => 'SELECT * FROM events ORDER BY ts DESC LIMIT 10',
		summary => 'sum(id), sum(user_id), min(ts), max(event), sum(amount)'
	},
	zone_extent => { query => 'SELECT count(*) AS n, min(ts) AS low, max(ts) AS high FROM events', summary => '*' },
	zone_user => { filtered('user_id = 47::bigint') },
);

sub named ($common, @pairs)
{
	return pairmap { +{ name => $a, %$common, %$b } } @pairs;
}

sub all_cases ()  { return named({ headline => 1 }, @HEADLINE), named({ headline => 0 }, @FURTHER), named({ no_jit => 1 }, wide_cases()) }
sub zone_cases () { return named({ table => 'events', runs => 20 }, @ZONE) }

1;
