# The PGXS build.  Makefile includes it and adds the developer targets.

EXTENSION = sfopt
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" sfopt.control)

MODULE_big = sfopt
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
PG_CPPFLAGS = -Isrc -DSFOPT_VERSION='"$(EXTVERSION)"'

# Each feature keeps its SQL definitions in its own folder.
SQL_PARTS = src/sfopt.sql $(sort $(wildcard src/*/*.sql))
DATA_built = sfopt--$(EXTVERSION).sql

REGRESS = setup $(filter-out setup,$(basename $(notdir $(sort $(wildcard sql/*.sql)))))

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h)

$(DATA_built): $(SQL_PARTS)
	cat $^ > $@
