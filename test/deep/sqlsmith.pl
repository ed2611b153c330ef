# Sums up the JSON log of a sqlsmith run.  Runs each statement that met an internal
# error again without sfopt, and fails if the error was sfopt's alone.

use v5.26;
use warnings;
use experimental 'signatures';

use IPC::Run qw(run);
use JSON::PP qw(decode_json);

sub fails_on_stock ($statement)
{
	my $script = "SET sfopt.enabled = off; SET statement_timeout = '1min'; BEGIN; $statement; ROLLBACK";

	utf8::encode($script);
	run([qw(psql -Xq -U smith -v VERBOSITY=sqlstate)], \$script, \my $rows, \my $errors);
	return $errors =~ /ERROR: +XX/;
}

my ($statements, %nodes, %errors, %ours) = (0);

while (my $line = <<>>)
{
	next unless $line =~ /"user":"smith"/;
	$statements++ if $line =~ /"message":"statement: (?:select|with|insert|update|delete|merge)/i;
	if ($line =~ /"message":"duration: /)
	{
		my %ran = map { $_ => 1 } $line =~ /\((Sfopt\w+)\)(?:(?!\\n).)*?\(actual /g;
		$nodes{$_}++ for keys %ran;
	}
	my ($code) = $line =~ /"error_severity":"ERROR","state_code":"(\w+)"/ or next;
	$errors{ $code eq '57014' ? 'timed out' : $code =~ /^XX/ ? 'met an internal error' : 'met another error' }++;
	next if $code !~ /^XX/;

	my $entry = decode_json($line);
	next if !$entry->{statement} || fails_on_stock($entry->{statement});
	$ours{ $entry->{message} } = $entry->{statement}
	  if length $entry->{statement} < length($ours{ $entry->{message} } // $line);
}

binmode STDOUT, ':encoding(UTF-8)';
printf "%8d statements\n", $statements;
printf "%8d %s\n", $errors{$_}, $_ for sort keys %errors;
printf "%8d finished and ran %s\n", $nodes{$_}, $_ for sort keys %nodes;
print "\n-- Only with sfopt: $_\n$ours{$_};\n" for sort keys %ours;
die "No statement ran an Sfopt node.\n" unless %nodes;
exit !!%ours;
