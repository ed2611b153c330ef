# upstream.pl SUITE EXPECTED_DIRECTORY RESULT_DIRECTORY
#
# Compares the outputs of one of PostgreSQL's suites.  It overlooks the text of plans
# and the order of rows that a statement does not sort.  Any other difference fails,
# unless upstream.txt has the digest of the statement.

use v5.26;
use warnings;
use experimental 'signatures';

use Digest::MD5 qw(md5_hex);
use File::Basename qw(basename dirname);
use File::Temp;
use List::Util qw(reduce);

my ($suite, $expected, $results) = @ARGV;

sub lines_of ($path)
{
	open my $file, '<', $path or die "$path: $!\n";
	my @lines = <$file>;
	close $file;
	return @lines;
}

# The last statement in some echoed text, without comments, and without punctuation in its strings.
sub last_statement ($text)
{
	$text =~ s/--.*|('[^'\n]*')/($1 \/\/ '') =~ tr{;()}{}dr/ge;
	return $text =~ /([^;]*;?)\s*\z/ ? $1 : '';
}

sub sorts ($statement)
{
	1 while $statement =~ s/\([^()]*\)//g;
	return $statement =~ /\border\s+by\b/i;
}

# The lines of an output in normal form, each paired with the statement before it.
sub normalize ($path)
{
	my @lines = lines_of($path);
	my ($echo, $statement, @normal) = ('', '');

	for (my $i = 0; $i < @lines; $i++)
	{
		my $end = $i + 2;

		# A table is a heading, a rule, rows and their count.
		if (($lines[ $i + 1 ] // '') =~ /^-[-+]*$/ && $lines[$i] !~ /^--/ && length $lines[$i] >= length($lines[ $i + 1 ]) / 2)
		{
			$end++ while $end < @lines && $lines[$end] !~ /^\(\d+ rows?\)$/ && ($suite eq 'isolation' || $lines[$end] =~ /^ /);
			if (($lines[$end] // '') =~ /^\(\d+ rows?\)$/)
			{
				my @rows = @lines[ $i + 2 .. $end - 1 ];
				my $is_plan = $lines[$i] =~ /^\s*(?:QUERY PLAN|explain_\w+)\s*$/;

				@rows = sort @rows unless sorts($statement);
				push @normal, map { [ $_, $statement ] } $is_plan ? "(a plan)\n" : (@lines[ $i, $i + 1 ], @rows, $lines[$end]);
				($i, $echo) = ($end, '');
				next;
			}
		}
		$echo = '' if $lines[$i] =~ /^\\/;
		$echo .= $lines[$i] unless $lines[$i] =~ /^(?:[A-Z]+:  |LINE \d+:|\s*\^$)/;
		($statement, $echo) = (last_statement($echo), '') if $echo =~ /;\s*(?:--.*)?\n\z|\A\\/;
		push @normal, [ $lines[$i], $statement ];
	}
	return \@normal;
}

# The hunks in which two normal forms differ, each with the statement that it follows.
sub differences ($old, $new)
{
	my @files = map { File::Temp->new } 0, 1;

	print { $files[0] } map { $_->[0] } @$old;
	print { $files[1] } map { $_->[0] } @$new;
	$_->close for @files;

	open my $diff, '-|', 'diff', '-a', @files or die "diff: $!\n";
	my @hunks = split /^(?=\d)/m, join '', <$diff>;
	close $diff;
	return [ map { { statement => $old->[ (/^(\d+)/)[0] - 1 ][1], text => $_ } } @hunks ];
}

my %legal = map { /^(\S+) +([0-9a-f]{8}) / ? ("$1 $2" => 1) : () } lines_of(dirname($0) . '/upstream.txt');
my %count = map { $_ => 0 } qw(same equivalent listed different);

for my $result (glob "$results/*.out")
{
	my $name = basename($result, '.out');
	my @variants = grep { -e } map { "$expected/$name$_.out" } '', map { "_$_" } 0 .. 9;
	my $text = join '', lines_of($result);

	@variants or die "$expected has nothing for $name.\n";
	if (grep { $text eq join '', lines_of($_) } @variants)
	{
		$count{same}++;
		next;
	}

	my $normal = normalize($result);
	my $hunks = reduce { @$a <= @$b ? $a : $b } map { differences(normalize($_), $normal) } @variants;
	my ($verdict, $previous) = (@$hunks ? 'listed' : 'equivalent', '');

	for my $hunk (@$hunks)
	{
		my $key = "$suite/$name " . substr(md5_hex($hunk->{statement} =~ s/\s+//gr), 0, 8);

		next if $legal{$key};
		print "\n=== $key\n", $hunk->{statement} =~ s/^\s+//r, "\n" if $key ne $previous;
		print $hunk->{text};
		($verdict, $previous) = ('different', $key);
	}
	$count{$verdict}++;
}

say "$results: $count{same} tests are the same, $count{equivalent} differ in plans or row order, ",
  "$count{listed} as upstream.txt allows, and $count{different} otherwise.";
exit($count{different} > 0 || $count{same} == 0);
