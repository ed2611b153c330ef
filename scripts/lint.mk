# Read after pgxs.mk.  The checks that compile, as targets so that they run in
# parallel and only on what has changed.

LINT_CPPFLAGS = -isystem $(includedir_server) $(CPPFLAGS)

.PHONY: warnings tidy
warnings: $(OBJS:.o=.warnings)
tidy: $(OBJS:.o=.tidy)

src/report/page.warnings src/report/page.tidy: $(ASSETS)

# The warnings that take optimization come from the builds of the tests.
%.warnings: %.c $(OBJ_DEPENDS) scripts/lint.mk
	$(CC) $(CFLAGS) $(LINT_CPPFLAGS) -Wall -Wextra -Wno-unused-parameter -Werror -O0 -S -o /dev/null $<
	touch $@

# Assertions tell the analyzer what cannot happen.  Its default depth takes several times as long.
%.tidy: %.c $(OBJ_DEPENDS) scripts/lint.mk .clang-tidy
	clang-tidy --quiet $< -- $(LINT_CPPFLAGS) -DUSE_ASSERT_CHECKING -fwrapv -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=30000
	touch $@
