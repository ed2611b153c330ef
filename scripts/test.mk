# Read after pgxs.mk.  The module that a TAP test loads beside sfopt.

.PHONY: install-neighbour
install-neighbour: test/neighbour.c
	$(CC) $(CFLAGS) $(CFLAGS_SL) $(CPPFLAGS) -shared -o '$(DESTDIR)$(pkglibdir)/sfopt_neighbour.so' $<
