# The pkg-config files: dat2 for consumers, and dapl-provider for the authors of providers.

pkgconfigdir ?= $(libdir)/pkgconfig

# A provider is loaded from anywhere, also by programs that know no path to our libraries.
PROVIDER_RUNPATH = -Wl,-rpath,$${libdir}
PROVIDER_LIBS = $(if $(filter no,$(RUNPATH)),,$(PROVIDER_RUNPATH) )-ldaplkit -Wl$(comma)--exclude-libs$(comma)libdaplkit.a -ldaplcommon

# $(call write_pc,NAME,DESCRIPTION,REQUIRES,LIBS)
write_pc = printf '%s\n' 'prefix=$(PREFIX)' \
	'libdir=$(libdir:$(PREFIX)/%=$${prefix}/%)' 'includedir=$(includedir:$(PREFIX)/%=$${prefix}/%)' '' \
	'Name: $(1)' 'Description: $(2)' 'Version: $(VERSION)' 'Requires: $(3)' \
	'Cflags: -I$${includedir}' 'Libs: -L$${libdir} $(4)' | \
	$(INSTALL) -D -m 644 /dev/stdin '$(DESTDIR)$(pkgconfigdir)/$(1).pc'

.PHONY: install-pkgconfig uninstall-pkgconfig
install: install-pkgconfig
install-pkgconfig: all
	$(call write_pc,dat2,The DAT 2.0 API (NuDAPL),,-ldat2)
	$(call write_pc,dapl-provider,The transport interface of NuDAPL,dat2 = $(VERSION),$(PROVIDER_LIBS))

uninstall: uninstall-pkgconfig
uninstall-pkgconfig:
	rm -f '$(DESTDIR)$(pkgconfigdir)/dat2.pc' '$(DESTDIR)$(pkgconfigdir)/dapl-provider.pc'
