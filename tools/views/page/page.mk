# The page that `vramcap report --html` writes. Only `page-libraries`, and the targets that name it
# below, fetch anything. The command embeds the libraries whenever they are there.
PAGE = tools/views/page
PAGE_LIBRARIES = $(BUILD)/page/libraries
PAGE_LINTERS = $(BUILD)/page/linters
PAGE_OWN = $(wildcard $(PAGE)/*.js $(PAGE)/*.css $(PAGE)/*.html)
PAGE_BUNDLE = $(wildcard $(PAGE_LIBRARIES)/libraries.js)
# Where the libraries are fetched by this very make, the object has to wait for them.
PAGE_WAITS = $(filter page-libraries page-libraries-if-possible,$(MAKECMDGOALS)) \
	$(if $(PAGE_BUNDLE),,$(if $(filter install,$(MAKECMDGOALS)),page-libraries-if-possible))

.PHONY: page-libraries page-libraries-if-possible page-npm page-tests page-lint page-format
page-libraries: $(PAGE_LIBRARIES)/fetched

page-libraries-if-possible:
	@$(MAKE) -s page-libraries || echo "Going on without the HTML report's charts." >&2

$(BUILD)/page/%/fetched: $(PAGE)/fetch $(PAGE)/package.json $(PAGE)/package-lock.json
	$(PAGE)/fetch $* $(@D)
	@touch $@

$(BUILD)/obj/$(PAGE)/assets.c.o: $(PAGE)/assets.c $(PAGE_OWN) $(PAGE_BUNDLE) $(PAGE_WAITS) Makefile
	@mkdir -p $(@D)
	@$(if $(realpath $(PAGE_LIBRARIES)/libraries.js),,echo "The HTML report will have no charts:" \
		"uPlot and d3-flame-graph are missing. \`make page-libraries all\` adds them, with npm." >&2)
	$(COMPILE) $(if $(realpath $(PAGE_LIBRARIES)/libraries.js),-DPAGE_LIBRARIES='"$(PAGE_LIBRARIES)"') \
		-c $< -o $@

# Debian's npm would conflict with one that came with another Node.js.
page-npm:
	@command -v npm >/dev/null || $(NEED) npm

page-tests: page-npm
	@$(MAKE) -s page-libraries

demo: page-libraries-if-possible
test-full: page-tests
lint: page-lint
format: page-format

# The linters find their packages from where the files are, so they are given copies.
PRETTIER = $(PAGE_LINTERS)/node_modules/.bin/prettier --log-level warn --print-width 100 \
	$(PAGE)/*.js $(PAGE)/*.mjs $(PAGE)/*.ts
page-lint: page-npm
	@$(MAKE) -s $(PAGE_LINTERS)/fetched
	@rm -f $(PAGE_LINTERS)/*.js
	@cp $(PAGE)/*.js $(PAGE)/*.mjs $(PAGE)/*.ts $(PAGE)/tsconfig.json $(PAGE_LINTERS)
	$(PRETTIER) --check
	cd $(PAGE_LINTERS) && node_modules/.bin/eslint *.js && node_modules/.bin/tsc

page-format: page-npm
	@$(MAKE) -s $(PAGE_LINTERS)/fetched
	$(PRETTIER) --write
