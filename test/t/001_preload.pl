# The settings exist once the library is preloaded, and not before.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use Test::More;

my $setting = q{SELECT setting FROM pg_settings WHERE name = 'sfopt.enabled'};

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
is($node->safe_psql('postgres', $setting), '', 'no setting without the library');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'sfopt'});
$node->restart;
is($node->safe_psql('postgres', $setting), 'on', 'enabled once preloaded');

$node->stop;
done_testing();
