# The PGXS build.  Makefile includes it and adds the developer targets.

EXTENSION = sfopt
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" sfopt.control)

MODULE_big = sfopt
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
OBJ_DEPENDS = $(wildcard src/*.h src/*/*.h) pgxs.mk sfopt.control
PG_CPPFLAGS = -Isrc -DSFOPT_VERSION='"$(EXTVERSION)"'

# Each feature keeps its SQL definitions in its own folder.
SQL_PARTS = src/sfopt.sql $(sort $(wildcard src/*/*.sql))
DATA_built = sfopt--$(EXTVERSION).sql
DATA = $(wildcard updates/sfopt--*--*.sql)

# Every test file runs; "setup" creates the extension, so it goes first.
REGRESS_NAMES = $(basename $(notdir $(sort $(wildcard sql/*.sql))))
REGRESS = setup $(filter-out setup $(REGRESS_SKIPPED),$(REGRESS_NAMES))
REGRESS_OPTS = --encoding=UTF8
ISOLATION = $(basename $(notdir $(sort $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = --encoding=UTF8 --inputdir=test/isolation --load-extension=sfopt

# The library holds the report's script and style.
ASSETS = src/report/report.js.inc src/report/report.css.inc
EXTRA_CLEAN = $(ASSETS)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PGXS not found; install PostgreSQL's server development files or set PG_CONFIG)
endif
include $(PGXS)

ifeq ($(with_icu),no)
REGRESS_SKIPPED = $(filter icu_%,$(REGRESS_NAMES))

.PHONY: name-skipped
installcheck: name-skipped
name-skipped:
	@$(if $(REGRESS_SKIPPED),echo '*** SKIPPED as the server has no ICU: $(REGRESS_SKIPPED)' >&2)
endif

$(OBJS): $(OBJ_DEPENDS)

$(DATA_built): $(SQL_PARTS)
	cat $^ > $@

$(addprefix src/report/page.,o bc): $(ASSETS)

$(ASSETS): %.inc: %
	sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $< > $@
