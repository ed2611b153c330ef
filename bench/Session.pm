# A connection held open through psql or DuckDB's shell, so that timings
# include neither start-up nor a new process's page faults.
package Session;

use v5.26;
use warnings;
use experimental 'signatures';

use IPC::Open3 qw(open3);

my $END = '-- end of output';

sub postgres ($class)
{
	return $class->start('\echo', qw(psql -XAtq -v ON_ERROR_STOP=1));
}

sub duckdb ($class, $program, $file)
{
	return $class->start('.print', $program, qw(-init /dev/null -batch -bail -list -noheader), $file);
}

sub start ($class, $echo, @command)
{
	my $pid = open3(my $input, my $output, undef, @command);

	return bless { pid => $pid, input => $input, output => $output, echo => $echo }, $class;
}

# Run statements and return what they print.  An error ends the session.
sub run ($self, @statements)
{
	my $text = '';

	local $SIG{PIPE} = 'IGNORE';
	print { $self->{input} } map({ "$_;\n" } @statements), "$self->{echo} '$END'\n";
	while (my $line = readline $self->{output})
	{
		return $text if $line eq "$END\n";
		$text .= $line;
	}
	die $text || "the session ended without a message\n";
}

sub DESTROY ($self)
{
	local $? = 0;
	close $self->{input};
	waitpid $self->{pid}, 0;
	return;
}

1;
