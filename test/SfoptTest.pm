# What the TAP tests share.
package SfoptTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use IO::Socket::UNIX;
use PostgreSQL::Test::Cluster;

our @EXPORT_OK = qw(start_node converse crash_process nodes_of zone_states $LOG_TABLE $LATEST $PIVOT $WORKERS);

our $LOG_TABLE = q{
	CREATE TABLE log AS SELECT n AS id, n % 5000 AS k, n % 7 AS code FROM generate_series(1, 20000) n;
	ANALYZE log};

our $LATEST = 'SELECT DISTINCT ON (k) k, id FROM log ORDER BY k, id DESC';
our $PIVOT = 'SELECT k, ' . join(', ', map { "sum(id) FILTER (WHERE code = $_) AS c$_" } 1 .. 6) . ' FROM log GROUP BY k ORDER BY k';

our $WORKERS = q{
	SET max_parallel_workers_per_gather = 2; SET min_parallel_table_scan_size = 0;
	SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;};

# Starts a new server with these lines in its configuration.
sub start_node
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(allows_streaming => 1);
	$node->append_conf('postgresql.conf', join("\n", 'autovacuum = off', @settings));
	$node->start;
	return $node;
}

# Sends SIGKILL to the process that a query names, and waits until the server has gone down for it.
sub crash_process
{
	my ($node, $query) = @_;
	my $pid = $node->safe_psql('postgres', $query);

	# The WAL of the work in progress must be on disk, for recovery to replay.
	$node->safe_psql('postgres', 'SELECT txid_current(), pg_switch_wal()');
	die "could not kill process \"$pid\"" unless $pid =~ /^[1-9]\d*$/ && kill 'KILL', $pid;
	$node->wait_for_log(qr/\(PID $pid\) was terminated by signal 9.*database system is shut down/s);
	$node->stop('fast', fail_ok => 1);
	return;
}

# Sends protocol messages on a new connection, each as its type and fields.  A "b" is a Bind that
# asks for binary rows.  Returns the types and bodies of the replies, by turns.
sub converse
{
	my ($node, $options, @messages) = @_;
	my $socket = IO::Socket::UNIX->new($node->host . '/.s.PGSQL.' . $node->port) or die "could not connect: $!";
	my $startup = pack 'N (Z*)*', 3 << 16, user => scalar getpwuid $>, database => 'postgres', options => $options, '';
	my %layout = (Q => 'Z*', P => 'Z* Z* x2', B => 'Z* Z* x2 n/(N/a*) x2', b => 'Z* Z* x2 n/(N/a*)', D => 'a Z*', E => 'Z* N', S => '', X => '');
	my @replies;

	print $socket pack('N', 4 + length $startup), $startup;
	for (@messages, ['X'])
	{
		my ($type, @fields) = @$_;
		my $body = pack($layout{$type}, @fields) . ($type eq 'b' ? pack('n n', 1, 1) : '');

		print $socket uc $type, pack('N', 4 + length $body), $body;
	}
	while (read $socket, my $header, 5)
	{
		my ($type, $length) = unpack 'a N', $header;

		read $socket, my $body, $length - 4;
		push @replies, $type, $body;
	}
	return @replies;
}

# The Sfopt nodes that run a query in a new session, after the optional commands.
sub nodes_of
{
	my ($node, $database, $query, $commands) = @_;
	my $plan = $node->safe_psql($database, ($commands // '') . "EXPLAIN ANALYZE $query");

	return join(', ', map { s/Custom Scan \(Sfopt//r } $plan =~ /((?:Parallel )?Custom Scan \(Sfopt\w+)/g);
}

# Checks a zone map, and returns the states that its zones are in.
sub zone_states
{
	my ($node, $index) = @_;

	return $node->safe_psql('postgres',
		"SELECT string_agg(DISTINCT state, ' ' ORDER BY state) FROM sfopt.check_zonemap('$index'), sfopt.zones('$index')");
}

1;
