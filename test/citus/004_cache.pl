# The result cache keeps no rows of other nodes, and a worker's cache follows the writes to its shards.

use strict;
use warnings FATAL => 'all';

use CitusTest qw(start_cluster);
use Test::More;

my @nodes = start_cluster('sfopt.use_cached_result = on', 'sfopt.result_cache_min_duration = 0');
my ($coordinator, @workers) = @nodes;

sub sql { return $coordinator->safe_psql('postgres', 'SET client_min_messages = warning;' . shift); }

sub hits
{
	my ($node, $pattern) = @_;

	return $node->safe_psql('postgres', "SELECT coalesce(sum(hits), 0) FROM sfopt.result_cache WHERE relations::text ~ '$pattern'");
}

my @tables = qw(sharded reference managed);
sql('CREATE EXTENSION sfopt; CREATE TABLE copied (n int)');
sql("CREATE TABLE $_ AS SELECT n AS k, 0 AS v FROM generate_series(1, 8) n") for @tables;
for my $table (@tables)
{
	sql("SELECT sum(v) FROM $table;" x 3);
	cmp_ok(hits($coordinator, "^{$table}"), '>', 0, "$table is cached while it is a local table");
}
sql(q{SELECT create_distributed_table('sharded', 'k'); SELECT create_reference_table('reference'); SELECT citus_add_local_table_to_metadata('managed')});

# Each node has some of the shards, which it reads and writes within the session.  Keys 1 to 8 are on both workers.
for my $table (@tables)
{
	my $total = 0;
	my $prepare = "PREPARE one (int) AS SELECT v FROM $table WHERE k = \$1;";
	my $reads = "SELECT sum(v) FROM $table; WITH c AS MATERIALIZED (TABLE $table) SELECT sum(v) FROM c;"
	  . join('', map { "SELECT v FROM $table WHERE k = $_; EXECUTE one($_);" } 1 .. 8);

	for my $writer (@nodes)
	{
		$writer->safe_psql('postgres', "UPDATE $table SET v = v + 1");
		$total++;

		my $right = join("\n", ((8 * $total) x 2, ($total) x 16) x 3);
		is($_->safe_psql('postgres', "$prepare $reads $reads BEGIN; $reads COMMIT"), $right, "$table on " . $_->name . ' after a write on ' . $writer->name)
		  for @nodes;
	}
	is(sql("BEGIN; SELECT sum(v) FROM $table; UPDATE $table SET v = 0; SELECT sum(v) FROM $table; ROLLBACK; SELECT sum(v) FROM $table"),
		"24\n0\n24", "$table after a write of the same transaction");
	is(sql("TRUNCATE copied; INSERT INTO copied SELECT sum(v) FROM $table; TABLE copied"), 24, "$table read into a local table");
	is(hits($_, "[{,]$table\[,}]"), 0, "no result of $table itself is served on " . $_->name) for @nodes;
}
cmp_ok(hits($_, 'sharded_\d'), '>', 0, 'the queries of shards are cached on ' . $_->name) for @workers;
like(sql(q{SELECT reason FROM sfopt.advise('TABLE sharded') WHERE pattern = 'result cache'}), qr/another extension/, 'advise says why');

$_->stop for @nodes;
done_testing();
