# A query that ends early leaves no temporary files, and a session that can go on.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node nodes_of $LOG_TABLE $WORKERS);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'sfopt.force = on', 'work_mem = 64kB', 'log_temp_files = 0');

# trip() passes all rows but the last.  There it arranges for the statement to end, and waits.
$node->safe_psql('postgres', qq{
	CREATE EXTENSION sfopt;
	$LOG_TABLE;
	CREATE FUNCTION trip(id int) RETURNS bool LANGUAGE plpgsql STABLE PARALLEL SAFE AS \$\$
	BEGIN
		IF id = 20000 THEN
			EXECUTE current_setting('test.action');
		END IF;
		RETURN true;
	END \$\$});

my %queries = (
	Aggregate => 'SELECT id, max(k::text) FROM log WHERE trip(id) GROUP BY id',
	PruneJoin => 'SELECT * FROM (SELECT *, rank() OVER (PARTITION BY id ORDER BY k) r FROM log WHERE trip(id)) s WHERE r = 1');
my $leader = q{(SELECT coalesce(leader_pid, pid) FROM pg_stat_get_activity(pg_backend_pid()))};
my @endings = (
	[ 'a timeout', 'SET statement_timeout = 500;', 'SELECT pg_sleep(600)', qr/statement timeout/ ],
	[ 'a cancel', '', "SELECT pg_cancel_backend($leader), pg_sleep(600)", qr/user request/ ],
	[ 'an error', '', 'SELECT 1 / 0', qr/division by zero/ ],
	[ 'temp_file_limit', q{SET temp_file_limit = '16kB';}, 'SELECT', qr/temp_file_limit/ ]);

for my $name (sort keys %queries)
{
	for my $parallel ('', 'Parallel ')
	{
		my $mode = $parallel ? $WORKERS : 'SET max_parallel_workers_per_gather = 0;';

		is(nodes_of($node, 'postgres', $queries{$name}, "$mode SET test.action = 'SELECT';"),
			"$parallel$name, ${parallel}HeapScan", "$parallel$name runs");
		for (@endings)
		{
			my ($ending, $setting, $action, $message) = @$_;
			my $log_start = -s $node->logfile;

			# The session looks for itself, as its exit would remove any files.
			my (undef, $output, $errors) = $node->psql('postgres', qq{
				$mode SET test.action = '$action'; $setting
				$queries{$name};
				RESET ALL;
				SELECT count(*) FROM pg_ls_dir('base/pgsql_tmp', true, false);
				SELECT count(DISTINCT id) FROM log}, on_error_stop => 0);

			like($errors, qr/\A[^\n]*ERROR: [^\n]*$message(?!.*WARNING)/s, "$parallel$name ends with $ending");
			is($output, "0\n20000", 'no file is left, and the session works');

			# On a slow machine the timeout can come before the first spill.
			like(slurp_file($node->logfile, $log_start), qr/temporary file: /, 'it had spilled') if $ending ne 'a timeout';
		}
	}
}

$node->stop;
done_testing();
