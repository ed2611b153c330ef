# Sums up the JSON log of a sqlsmith run.  PostgreSQL has internal errors and undefined
# behaviour of its own, so each statement that met one or crashed runs again without
# sfopt.  The run fails unless the same then happens.

use v5.26;
use warnings;
use experimental 'signatures';

use IPC::Run qw(run);
use JSON::PP qw(decode_json);

# What psql says to a statement on the stock plan.
sub errors_on_stock ($statement)
{
	my $script = "SET sfopt.enabled = off; SET statement_timeout = '1min'; BEGIN; $statement; ROLLBACK";

	for (1 .. 600) { last if system('pg_isready', '-q') == 0; sleep 1 }
	utf8::encode($script);
	run([qw(psql -Xq -U smith -v VERBOSITY=sqlstate)], \$script, \my $rows, \my $errors);
	return $errors;
}

# sqlsmith calls transition functions itself, on arrays from whichever row comes first, so that need not recur.
sub rejects_own_state ($error, $statement)
{
	return $error =~ /expected \d-element/ && $statement =~ /pg_catalog\.\w+_(?:accum|combine)\w*\(/;
}

my (%count, %ours, $latest);

while (my $line = <<>>)
{
	my ($code) = $line =~ /"error_severity":"ERROR","state_code":"(\w+)"/;
	my ($fault, $sign);

	if ($line =~ /"message":"statement: (?:select|with|insert|update|delete|merge)/i)
	{
		$count{statements}++;
		$latest = $line;
	}
	elsif ($line =~ /"message":"duration: /)
	{
		my %nodes = map { $_ => 1 } $line =~ /\((Sfopt\w+)\)(?:(?!\\n).)*?\(actual /g;
		$count{"were finished by $_"}++ for keys %nodes;
	}
	elsif ($line =~ /"message":"terminating any other active server processes"/)
	{
		($fault, $sign) = ('crashed', qr/connection to server was lost/);
	}
	elsif (defined $code && $code =~ /^XX/ && !rejects_own_state($line, $latest))
	{
		($fault, $sign) = ('raised "' . decode_json($line)->{message} . '"', qr/ERROR: +XX/);
	}
	elsif (defined $code)
	{
		$count{ $code eq '57014' ? 'timed out' : 'raised an ordinary error' }++;
	}
	next unless $fault;

	my $statement = decode_json($latest)->{message} =~ s/^statement: //r;
	my $is_ours = errors_on_stock($statement) !~ $sign;

	$count{ $fault . ($is_ours ? ', ONLY WITH SFOPT' : ', as on stock') }++;
	$ours{$fault} = $statement if $is_ours && length $statement < length($ours{$fault} // $latest);
}

binmode STDOUT, ':encoding(UTF-8)';
print "-- The shortest statement that $_ only with sfopt:\n$ours{$_};\n\n" for sort keys %ours;
printf "%8d %s\n", $count{$_}, $_ for sort { $count{$b} <=> $count{$a} } keys %count;
die "No statement ran an Sfopt node.\n" unless grep { /finished by/ } keys %count;
exit !!%ours;
