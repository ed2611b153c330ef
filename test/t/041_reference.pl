# docs/reference.md lists every setting and SQL object and nothing else, and its examples give what it says.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(slurp_file);
use SfoptTest qw(start_node);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sfopt, pg_stat_statements'});
my ($page, $internal) = split /^## Internal objects$/m, slurp_file('docs/reference.md');
my $examples = join '', $page =~ /^```sql\n(.*?)^```$/msg;

sub lines
{
	my ($query) = @_;
	return split /\n/, $node->safe_psql('postgres', $query);
}

# Compares two sets of lines, and shows those that only one has.
sub is_same_set
{
	my ($listed, $real, $name) = @_;
	my %on_page = map { $_ => 1 } @$listed;
	my %in_server = map { $_ => 1 } @$real;

	return is(join("\n", (map { "missing: $_" } grep { !$on_page{$_} } @$real), map { "unknown: $_" } grep { !$in_server{$_} } @$listed), '', $name);
}

# One session runs all the examples, with a mark after the output of each statement.
my @statements = $examples =~ /(.*?(?:;|\\gexec)(?: +-- [^\n]*)?)\n/sg;
my @outputs = split /^MARK$/m, $node->safe_psql('postgres', join '', map { "$_\n\\echo MARK\n" } @statements);
for my $i (0 .. $#statements)
{
	my ($statement, $result) = $statements[$i] =~ /^(.*); +-- \S+ (.*)$/s or next;
	is($outputs[$i] =~ s/^\n|\n$//gr, $result, $statement);
}

is_same_set(
	[ $page =~ /^\| (`sfopt\.\w+` \| `\w+` \| \w+) \|/mg ],
	[
		lines(q{
			SELECT format('`%s` | `%s` | %s', name, current_setting(name),
			              CASE context WHEN 'user' THEN 'anyone' WHEN 'sighup' THEN 'reload' WHEN 'postmaster' THEN 'restart' ELSE context END)
			FROM pg_settings WHERE name LIKE 'sfopt.%'})
	],
	'settings, with their defaults and who sets them');

# Aggregates have no names for their arguments, and their support functions are not listed.
my %is_aggregate = map { $_ => 1 } lines(q{SELECT proname FROM pg_proc WHERE pronamespace = 'sfopt'::regnamespace AND prokind = 'a'});
my @objects = lines(q{
	SELECT CASE prokind WHEN 'p' THEN 'CALL ' ELSE '' END || proname ||
	       (SELECT format('(%s)', string_agg(CASE WHEN n > pronargs - pronargdefaults THEN format('[%s]', a) ELSE a END, ', ' ORDER BY n))
	        FROM unnest(proargnames[1:pronargs]) WITH ORDINALITY AS args (a, n))
	FROM pg_proc p
	WHERE pronamespace = 'sfopt'::regnamespace AND
	      NOT EXISTS (SELECT FROM pg_depend d JOIN pg_aggregate ON aggfnoid = d.objid AND d.classid = p.tableoid
	                  WHERE d.refclassid = p.tableoid AND d.refobjid = p.oid)
	UNION
	SELECT relname FROM pg_class WHERE relnamespace = 'sfopt'::regnamespace AND relkind IN ('r', 'v', 'S')});
my @public = map { /^(\w+)/ && $is_aggregate{$1} ? "$1()" : $_ } $page =~ /^\| `((?!sfopt\.)[^`]+)` \|/mg;
my %is_internal = map { $_ => 1 } map { /`(\w+)`/g } $internal =~ /^\| (.*?) \|/mg;

is_same_set(
	[ @public, keys %is_internal ],
	[ map { /^(\w+)/ && $is_internal{$1} ? $1 : $_ } @objects ],
	'functions with their arguments, aggregates, procedures, views and tables');
is(join(' ', grep { $examples !~ /\bsfopt\.$_\b/ } map { /^(?:CALL )?(\w+)/ } @public), '', 'each has an example');

for my $link (keys %{ { map { $_ => 1 } $page =~ /\]\((.*?)\)/g } })
{
	my ($file, $anchor) = split /#/, $link;
	my @anchors = map { lc s/[^\w -]//gr =~ tr/ /-/r } slurp_file("docs/$file") =~ /^#+ (.*)$/mg;

	ok(scalar(grep { !defined $anchor || $_ eq $anchor } @anchors), "the link to $link");
}

done_testing();
