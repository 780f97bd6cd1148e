# The manual pages, in $(BUILD)/man/man1 and so on. Section 3 comes from the headers' comments. The
# rest comes from docs/, and needs lowdown.

mandir ?= $(datadir)/man
LOWDOWN ?= lowdown

MAN := $(BUILD)/man
MAN_CONVERTER := $(shell command -v '$(LOWDOWN)')
# It has two names, so that installing lowdown rebuilds.
MAN_STAMP := $(BUILD)/man-$(if $(MAN_CONVERTER),all,calls).stamp

$(MAN_STAMP): Makefile $(wildcard scripts/manual/* include/dat2/*.h docs/*.md)
	$(if $(V),,@printf '  %-4s %s\n' MAN $(MAN))
	@rm -f $(BUILD)/man-*.stamp
	$(Q)scripts/manual/build.sh $(MAN) $(VERSION) $(MAN_CONVERTER)
	@touch $@

.PHONY: man install-man uninstall-man
all: man
man: $(MAN_STAMP)
	$(if $(MAN_CONVERTER),,@echo 'Left out: the manual pages of sections 1, 5 and 7. They need lowdown.')

install: install-man
install-man: man
	for section in $(MAN)/man?; do \
		$(INSTALL) -D -m 644 -t '$(DESTDIR)$(mandir)'/$${section##*/} $$section/* || exit; done

uninstall: uninstall-man
uninstall-man: $(MAN_STAMP)
	for page in $$(ls $(MAN)/man3; sed '/^#/d; s/|.*//' scripts/manual/pages); do \
		rm -f '$(DESTDIR)$(mandir)'/man$${page##*.}/$$page || exit; done
