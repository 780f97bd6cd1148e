# Builds against an installed NuDAPL. If pkg-config does not find it:
#
#   make PKG_CONFIG_PATH=PREFIX/lib/pkgconfig

CFLAGS ?= -O2 -g -Wall -Wextra
PKG_CONFIG ?= pkg-config

libdaplexample.so: example.c
	kit=$$($(PKG_CONFIG) --cflags --libs dapl-provider) && \
		$(CC) -std=c11 -D_GNU_SOURCE -fPIC -shared $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $$kit

.PHONY: clean
clean:
	rm -f libdaplexample.so
