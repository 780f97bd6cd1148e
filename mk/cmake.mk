# The CMake package: find_package(NuDAPL) gives the target NuDAPL::dat2.

cmakedir ?= $(libdir)/cmake/NuDAPL
CMAKE_FILES := NuDAPLConfig.cmake NuDAPLConfigVersion.cmake

from_cmakedir = $(shell realpath -ms --relative-to='$(cmakedir)' '$(1)')

.PHONY: install-cmake uninstall-cmake
install: install-cmake
install-cmake: all
	for file in $(CMAKE_FILES); do \
		sed -e 's|@VERSION@|$(VERSION)|' -e 's|@LIBDIR@|$(call from_cmakedir,$(libdir))|' \
			-e 's|@INCLUDEDIR@|$(call from_cmakedir,$(includedir))|' mk/$$file.in | \
		$(INSTALL) -D -m 644 /dev/stdin '$(DESTDIR)$(cmakedir)'/$$file || exit; done

uninstall: uninstall-cmake
uninstall-cmake:
	rm -f $(foreach file,$(CMAKE_FILES),'$(DESTDIR)$(cmakedir)/$(file)')
	rmdir '$(DESTDIR)$(cmakedir)' 2>/dev/null || :
