# What the TAP tests share.
package SfoptTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Spec;
use IO::Socket::UNIX;
use PostgreSQL::Test::Cluster;

our @EXPORT_OK = qw(start_node converse crash_process nodes_of zone_states configure await run_into_lock send_command outcome
  $LOG_TABLE $LATEST $PIVOT $WORKERS $WORKERS_OF_TASKS $WORKER_WAITS);

our $LOG_TABLE = q{
	CREATE TABLE log AS SELECT n AS id, n % 5000 AS k, n % 7 AS code FROM generate_series(1, 20000) n;
	ANALYZE log};

our $LATEST = 'SELECT DISTINCT ON (k) k, id FROM log ORDER BY k, id DESC';
our $PIVOT = 'SELECT k, ' . join(', ', map { "sum(id) FILTER (WHERE code = $_) AS c$_" } 1 .. 6) . ' FROM log GROUP BY k ORDER BY k';

our $WORKERS = q{
	SET max_parallel_workers_per_gather = 2; SET min_parallel_table_scan_size = 0;
	SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;};

our $WORKERS_OF_TASKS = q{SELECT pid FROM pg_stat_activity WHERE backend_type IN ('sfopt recluster', 'sfopt refresh')};
our $WORKER_WAITS = "SELECT FROM pg_locks WHERE NOT granted AND pid IN ($WORKERS_OF_TASKS)";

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

# Polls until a query returns true.
sub await
{
	my ($node, $query) = @_;

	return $node->poll_query_until('postgres', $query) || die "timed out waiting for: $query";
}

# Changes a setting.  Processes that start afterwards have it.
sub configure
{
	my ($node, $name, $value) = @_;
	my $loaded = $node->safe_psql('postgres', "ALTER SYSTEM SET $name = '$value'; SELECT pg_conf_load_time() FROM pg_reload_conf()");

	return await($node, "SELECT pg_conf_load_time() > '$loaded'");
}

# Turns a background task on, until one of its workers has given way, or one of any task waits for a lock.
sub run_into_lock
{
	my ($node, $task) = @_;
	my $log = sprintf q{pg_read_file('%s', %d, 1000000)}, File::Spec->rel2abs($node->logfile), -s $node->logfile;

	configure($node, "sfopt.${task}_interval", 10);
	return await($node, "SELECT $log ~ 'sfopt $task gave\\sway' OR EXISTS ($WORKER_WAITS)");
}

# Starts a command in a background psql.
sub send_command
{
	my ($session, $command) = @_;

	return $session->query_until(qr/sent/, "\\echo sent\n$command;\n");
}

# The SQLSTATE of a command, or else of the one that was sent.
sub outcome
{
	my ($session, $command) = @_;

	send_command($session, $command) if defined $command;
	return $session->query_until(qr/state \w{5}\n/, "\\echo state :SQLSTATE\n") =~ s/.*state (\w{5})\n/$1/sr;
}

1;
