# "make", "make install" and "make installcheck" are plain PGXS.  The developer
# targets are described in docs/development.md.

DEVELOPER_TARGETS = demo psql test test-citus test-deep test-install bench lint format dist

# The developer targets install PostgreSQL if need be, so they do without PGXS.
ifneq ($(filter-out $(DEVELOPER_TARGETS),$(or $(MAKECMDGOALS),all)),)
include pgxs.mk
endif

# A regular expression, whose "$" is not for make to expand.
override CASES := $(value CASES)
export CASES

# SECONDS means something else to bash.
export SQLSMITH_SECONDS = $(SECONDS)

.PHONY: $(DEVELOPER_TARGETS)
$(DEVELOPER_TARGETS):
	@scripts/$@
