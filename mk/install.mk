# make install and make uninstall. docs/install.md lists the variables.

INSTALL ?= install
HEADERS := $(wildcard include/*/*.h include/*/*.hpp include/*/*/*.h)
# An earlier build may have installed these, even if this one leaves them out.
OPTIONAL_LIBRARIES := libdaplofa.so.2 libdaploscm.so.2 libdaploucm.so.2 libdapltls.so.2
LINK_NAMES := libdat2.so:libdat2.so.2 libdat.so:libdat2.so.2 libdaplcommon.so:libdaplcommon.so.1

# -ldat, for DAT 1.2 sources. There is no libdat.so.1, because 1.2 binaries have other structures.
all: $(LIB)/libdat.so
$(LIB)/libdat.so: | $(LIBDAT)
	$(Q)ln -sf $(notdir $(LIBDAT)) $@

# What the author of a provider starts from.
kitdir ?= $(datadir)/nudapl/kit
KIT_EXAMPLE := examples/provider/Makefile examples/provider/example.c

.PHONY: install uninstall
install: all
	$(INSTALL) -D -t '$(DESTDIR)$(bindir)' $(TOOLS)
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(libdir)' $(LIBRARIES)
	$(if $(filter 1,$(HAVE_LIBFABRIC)),$(INSTALL) -D -m 644 -t '$(DESTDIR)$(libdir)/libfabric' $(OFI_PROVIDER))
	for pair in $(LINK_NAMES); do ln -sf $${pair#*:} '$(DESTDIR)$(libdir)'/$${pair%:*} || exit; done
	for header in $(HEADERS:include/%=%); do \
		$(INSTALL) -D -m 644 include/$$header '$(DESTDIR)$(includedir)'/$$header || exit; done
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(kitdir)' docs/providers.md
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(kitdir)/example' $(KIT_EXAMPLE)
	test -e '$(DESTDIR)$(sysconfdir)/dat.conf' || test -L '$(DESTDIR)$(sysconfdir)/dat.conf' || \
		$(INSTALL) -D -m 644 dat.conf '$(DESTDIR)$(sysconfdir)/dat.conf'

# A dat.conf that has been edited stays.
uninstall:
	rm -f $(foreach tool,$(notdir $(TOOLS)),'$(DESTDIR)$(bindir)/$(tool)')
	rm -f $(foreach library,$(sort $(notdir $(LIBRARIES)) $(OPTIONAL_LIBRARIES) $(subst :, ,$(LINK_NAMES))), \
		'$(DESTDIR)$(libdir)/$(library)')
	rm -f '$(DESTDIR)$(libdir)/libfabric/$(notdir $(OFI_PROVIDER))'
	rmdir '$(DESTDIR)$(libdir)/libfabric' 2>/dev/null || :
	rm -f $(foreach header,$(HEADERS:include/%=%),'$(DESTDIR)$(includedir)/$(header)')
	for directory in dapl/kit $(sort $(dir $(HEADERS:include/%=%))); do \
		rmdir '$(DESTDIR)$(includedir)'/$$directory 2>/dev/null || :; done
	rm -f $(foreach file,providers.md $(addprefix example/,$(notdir $(KIT_EXAMPLE))),'$(DESTDIR)$(kitdir)/$(file)')
	rmdir '$(DESTDIR)$(kitdir)/example' '$(DESTDIR)$(kitdir)' '$(DESTDIR)$(datadir)/nudapl' 2>/dev/null || :
	! cmp -s dat.conf '$(DESTDIR)$(sysconfdir)/dat.conf' || rm '$(DESTDIR)$(sysconfdir)/dat.conf'
