# Read after pgxs.mk.  What the TAP tests need installed beside sfopt: modules, the
# install scripts of earlier releases, and updates to and from a version "other".

EXTENSION_DIR = $(DESTDIR)$(datadir)/extension

.PHONY: install-fixtures
install-fixtures:
	for name in neighbour outsider; do \
		$(CC) $(CFLAGS) $(CFLAGS_SL) $(CPPFLAGS) -shared -o '$(DESTDIR)$(pkglibdir)'/sfopt_$$name.so test/$$name.c || exit; \
	done
	for script in $(filter-out %/$(DATA_built),$(wildcard test/releases/sfopt--*.sql)); do cp $$script '$(EXTENSION_DIR)'; done
	cp test/releases/to_other.sql '$(EXTENSION_DIR)/sfopt--$(EXTVERSION)--other.sql'
	cp test/releases/from_other.sql '$(EXTENSION_DIR)/sfopt--other--$(EXTVERSION).sql'
