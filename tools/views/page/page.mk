# The page that `vramcap report --html` writes. Only `page-libraries`, and the targets that name it
# below, fetch anything. The command embeds the libraries whenever they are there.
PAGE = tools/views/page
PAGE_LIBRARIES = $(BUILD)/page/libraries
PAGE_PINS = $(PAGE)/fetch $(PAGE)/package.json $(PAGE)/package-lock.json

.PHONY: page-libraries page-libraries-if-possible
page-libraries: $(PAGE_LIBRARIES)/fetched

page-libraries-if-possible:
	@$(MAKE) -s page-libraries || echo "Going on without the HTML report's charts." >&2

$(BUILD)/page/%/fetched: $(PAGE_PINS)
	$(PAGE)/fetch $* $(@D)
	@touch $@

$(BUILD)/tests/unit_timeline: $(call objects,tools/analysis/timeline.c tools/analysis/alloc.c)
