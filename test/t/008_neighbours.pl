# sfopt shares the planner's hooks, and the server's names, with another extension.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node nodes_of $LOG_TABLE $LATEST $PIVOT);
use Test::More;

my $node = start_node('main', 'sfopt.force = on', 'max_parallel_workers_per_gather = 0');
my @queries = ($LATEST, $PIVOT, 'SELECT k FROM log WHERE id = 77');

$node->safe_psql('postgres', "CREATE EXTENSION sfopt; $LOG_TABLE; CREATE INDEX ON log USING zonemap (id)");
my %stock = map { $_ => $node->safe_psql('postgres', "SET sfopt.enabled = off; $_") } @queries;

for my $order ([qw(sfopt sfopt_neighbour)], [qw(sfopt_neighbour sfopt)])
{
	for my $setting ('sfopt.enabled = on', 'sfopt.enabled = off', 'neighbour.bypass = on')
	{
		my $commands = "LOAD '$order->[0]'; LOAD '$order->[1]'; SET $setting;";
		my $is_active = $setting eq 'sfopt.enabled = on' || ($setting =~ /bypass/ && $order->[1] eq 'sfopt');

		for my $query (@queries)
		{
			my (undef, $answer, $notices) = $node->psql('postgres', "$commands $query", on_error_die => 1);

			ok($answer eq $stock{$query}, "same answer under @$order, $setting");
			is(join(' ', $notices =~ /neighbour: (\w+)/g), 'planner relation upper', 'each hook of the neighbour runs once');
			is(!!nodes_of($node, 'postgres', $query, "SET client_min_messages = warning; $commands"), !!$is_active, 'sfopt acts unless it is off or bypassed');
		}
	}
}

# PostgreSQL 15 exports every symbol of a library, and loads them all into one namespace.
my ($libdir) = run_command([ 'pg_config', '--pkglibdir' ]);
my ($symbols) = run_command([ 'nm', '--dynamic', '--defined-only', '--format=just-symbols', "$libdir/sfopt.so" ]);
is(join(' ', grep { !/^(?:pg_finfo_|__odr_asan\.)?sfopt_/ } split ' ', $symbols), 'Pg_magic_func _PG_init', 'all other symbols have the prefix');

$node->stop;
done_testing();
