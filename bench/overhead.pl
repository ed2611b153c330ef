#!/usr/bin/perl
# The suite for bystanders: pgbench on a server that has sfopt preloaded and
# created, against one that does not load it.
#
# A difference of 1% is below the drift of a machine, and below the luck of a
# server's memory layout.  So the two take turns in short rounds on one core,
# and are restarted after every few.  The client has another core, unless a case
# has it share theirs, which empties their caches after each statement.

use v5.26;
use warnings;
use experimental 'signatures';

use IPC::Open3 qw(open3);
use List::Util qw(max);

use Suite qw(is_chosen figure median percent print_table);

my $STARTS = $ENV{STARTS} || 17;
my $ROUNDS = 4;

# A case has pgbench's options for one round, and may have a setting that turns one feature off.
# The other server then has sfopt too, with that setting.
my @CASES = (
	{ name => 'overhead_select', pgbench => '-S -M simple -t 3000' },
	{ name => 'overhead_select_prepared', pgbench => '-S -M prepared -t 6000' },
	{ name => 'overhead_write', pgbench => '-M simple -t 600' },
	{ name => 'overhead_write_prepared', pgbench => '-M prepared -t 1000' },
	{ name => 'overhead_history', pgbench => '-S -M simple -t 3000', off => 'sfopt.history_min_duration=-1' },
	{ name => 'overhead_cache', pgbench => '-M simple -t 600', off => 'sfopt.result_cache_size=0' });
push @CASES, map { +{ %$_, name => "$_->{name}_one_core" } } @CASES;

my %PORT = (stock => 5433, sfopt => 5434);
my @SERVERS = qw(stock sfopt);
my ($CLIENT_CORE, $CORE) = (run("taskset -cp $$") =~ s/.*: //r =~ /(\d+)/g)[ 0, -1 ];

my @cases = grep { is_chosen($_->{name}, $_->{name} !~ /_one_core$/) } @CASES or exit;

# Returns what a shell command prints.  It can call scripts/server.sh's as_server.
sub run ($command)
{
	my $pid = open3(my $input, my $output, undef, 'bash', '-c', $command);
	my $text = join '', readline $output;

	waitpid $pid, 0;
	die "$command failed:\n$text" if $?;
	return $text;
}

sub start ($server, $off = undef)
{
	my @settings = $server eq 'sfopt' ? 'shared_preload_libraries=sfopt' : $off ? ('shared_preload_libraries=sfopt', $off) : ();
	my $options = join ' ', map { "-c $_" } "port=$PORT{$server}", 'listen_addresses=', "unix_socket_directories=$ENV{PGHOST}",
	  qw(fsync=off autovacuum=off), @settings;

	return run("as_server taskset -c $CORE pg_ctl start -s -D $server -l $server.log -o '$options'");
}

sub stop ($server)
{
	return run("as_server pg_ctl stop -s -D $server");
}

# Microseconds for each transaction.
sub round ($server, $case)
{
	my $core = $case->{name} =~ /_one_core$/ ? $CORE : $CLIENT_CORE;
	my ($rate) = run("taskset -c $core pgbench -n -p $PORT{$server} $case->{pgbench}") =~ /^tps = ([\d.]+)/m;

	return 1e6 / $rate;
}

# The two numbers between which the true median lies with about 95% confidence.
sub interval (@numbers)
{
	my $outside = max(0, int(@numbers / 2 - 0.98 * sqrt @numbers));

	return (sort { $a <=> $b } @numbers)[ $outside, -1 - $outside ];
}

sub measure_case ($case)
{
	my (%times, @ratios);

	say STDERR "==> Running $case->{name}";
	for (1 .. $STARTS)
	{
		start($_, $case->{off}) for @SERVERS;
		round($_, $case) for @SERVERS;    # fills the buffers
		for my $round (1 .. $ROUNDS)
		{
			push $times{$_}->@*, round($_, $case) for $round % 2 ? @SERVERS : reverse @SERVERS;
		}
		push @ratios, median(map { $times{sfopt}[ -$_ ] / $times{stock}[ -$_ ] } 1 .. $ROUNDS);
		stop($_) for @SERVERS;
	}
	return [
		$case->{name}, (map { figure(median($times{$_}->@*)) } @SERVERS),
		percent(median(@ratios)), join ' to ', map { percent($_) } interval(@ratios)
	];
}

for my $server (@SERVERS)
{
	run("as_server initdb -D $server -U $ENV{PGUSER} -A trust -E UTF8 --no-sync");
	start($server);
	run("pgbench -i -p $PORT{$server}");
	run("psql -X -p $PORT{$server} -c 'CREATE EXTENSION sfopt'");
	stop($server);
}
print_table([ 'case', 'without us', 'with us', 'overhead', '95% interval' ], map { measure_case($_) } @cases);
