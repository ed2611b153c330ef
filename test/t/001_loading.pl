# The ways of loading sfopt, and the advice that it gives when none is set up.

use strict;
use warnings FATAL => 'all';

use SfoptTest qw(start_node nodes_of $LOG_TABLE $LATEST $WORKERS);
use Test::More;

my $node = start_node('main');
my $database = 'my "shop"';
my $preloaded = q{SELECT value FROM sfopt.status() WHERE name = 'preloaded'};
my $serial = 'PruneJoin, HeapScan';
my $parallel = 'Parallel PruneJoin, Parallel HeapScan';

$node->safe_psql('postgres', 'CREATE DATABASE "my ""shop"""');
$node->safe_psql($_, $LOG_TABLE) for 'postgres', $database;

my (undef, $plan, $warning) = $node->psql($database, "CREATE EXTENSION sfopt; EXPLAIN $LATEST", on_error_die => 1);
like($warning, qr/WARNING: +sfopt is not preloaded/, 'CREATE EXTENSION warns');
like($plan, qr/SfoptPruneJoin/, 'its own session uses sfopt');
is(nodes_of($node, $database, $LATEST), '', 'a new session does not');
is($node->safe_psql($database, $preloaded), 'off', 'status() says so');

is(nodes_of($node, $database, $LATEST, q{LOAD 'sfopt';}), $serial, 'LOAD');
is(nodes_of($node, $database, $LATEST, qq{LOAD 'sfopt'; $WORKERS}), $parallel, 'LOAD reaches workers');
is(nodes_of($node, $database, $LATEST, q{SET sfopt.enabled = off; LOAD 'sfopt';}), '', 'a setting made before LOAD holds');

my ($advice) = $warning =~ /HINT: +Run: (.*)/;
$node->safe_psql($database, $advice);
is(nodes_of($node, $database, $LATEST), $serial, 'the advice works');
is(nodes_of($node, $database, $LATEST, $WORKERS), $parallel, 'and reaches workers');
is($node->safe_psql($database, $preloaded), 'on', 'status() sees session_preload_libraries');

# The advice keeps the libraries that are there already.  Every server has this one.
$node->safe_psql('postgres', 'ALTER DATABASE postgres SET session_preload_libraries = plpgsql');
(undef, undef, $warning) = $node->psql('postgres', 'CREATE EXTENSION sfopt', on_error_die => 1);
($advice) = $warning =~ /HINT: +Run: (.*)/;
$node->safe_psql('postgres', $advice);
is($node->safe_psql('postgres', 'SHOW session_preload_libraries'), 'plpgsql, sfopt', 'other libraries stay');

$node->safe_psql('postgres', 'DROP EXTENSION sfopt; ALTER DATABASE postgres RESET ALL');
$node->append_conf('postgresql.conf', q{shared_preload_libraries = '$libdir/sfopt'});
$node->restart;
is(nodes_of($node, 'postgres', $LATEST, 'SET sfopt.force = on;'), '', 'no effect in a database without the extension');
is(nodes_of($node, $database, $LATEST), $serial, 'while another database has it');

(undef, undef, $warning) = $node->psql('postgres', 'CREATE EXTENSION sfopt', on_error_die => 1);
is($warning, '', 'no warning under shared_preload_libraries');
is($node->safe_psql('postgres', $preloaded), 'on', 'status() sees shared_preload_libraries');
is(nodes_of($node, 'postgres', $LATEST), $serial, 'the extension turns the hooks on');

$node->stop;
done_testing();
