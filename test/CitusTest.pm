# A Citus cluster for the TAP tests.
package CitusTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use SfoptTest qw(start_node);

our @EXPORT_OK = qw(start_cluster $PASSWORD);

# Any local user can reach loopback, so the servers ask each other for this.  They find it in their environment.
open(my $random, '<', '/dev/urandom') or die "could not open /dev/urandom: $!";
read($random, my $bytes, 16) or die "could not read /dev/urandom: $!";
close($random);
our $PASSWORD = unpack('H*', $bytes);

# Returns a coordinator and two workers, which all preload sfopt.  Its extension is left to the caller.
sub start_cluster
{
	my (@settings) = @_;
	my @nodes;

	local $ENV{PGPASSWORD} = $PASSWORD;
	for my $name (qw(coordinator worker1 worker2))
	{
		my $node = start_node(
			$name, q{shared_preload_libraries = 'citus, sfopt'}, 'max_connections = 50', 'shared_buffers = 32MB', 'jit = off',
			q{citus.node_conninfo = 'sslmode=disable'}, q{citus.local_hostname = '127.0.0.1'}, 'citus.shard_count = 4',
			'citus.enable_statistics_collection = off', @settings);

		$node->safe_psql('postgres', "ALTER ROLE CURRENT_USER PASSWORD '$PASSWORD'");
		unlink($node->data_dir . '/pg_hba.conf');
		$node->append_conf('pg_hba.conf', "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256");
		$node->append_conf('postgresql.conf', q{listen_addresses = '127.0.0.1'});
		$node->restart;
		$node->safe_psql('postgres', 'CREATE EXTENSION citus');
		push @nodes, $node;
	}
	$nodes[0]->safe_psql('postgres', "SELECT citus_set_coordinator_host('127.0.0.1', " . $nodes[0]->port . ')');
	$nodes[0]->safe_psql('postgres', "SELECT citus_add_node('127.0.0.1', " . $_->port . ')') for @nodes[ 1, 2 ];
	return @nodes;
}

1;
