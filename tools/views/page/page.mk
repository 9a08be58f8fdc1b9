# The page that `vramcap report --html` writes.
$(BUILD)/tests/unit_timeline: $(call objects,tools/analysis/timeline.c tools/analysis/alloc.c)
