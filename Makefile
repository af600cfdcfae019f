# The front door. CMake does the building, and each target installs the packages that it needs.
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
DURATION ?= 600
CTEST = ctest --output-on-failure --no-tests=error -j $(JOBS)
FUZZ = $(PYTHON) tests/fuzz/run.py build/fuzz/tests/fuzz $$TARGETS --jobs $(JOBS)

# A user's paths reach the scripts through the environment, expanded by neither make nor a shell.
$(foreach name,IMAGE DEST TREE ROWS TARGETS DURATION PREFIX DESTDIR, \
	$(eval override $(name) := $$(value $(name)))$(eval export $(name)))
MAKEOVERRIDES =

.PHONY: all configure demo test test-long test-powercut test-fuzz fuzz fuzzers lint bench \
	docs install package clean

all: configure
	cmake --build build --target command library manual

configure:
	@scripts/setup.sh build $(NEEDS)
	@test -e build/build.ninja || cmake -G Ninja -B build

demo: NEEDS = demo
demo: all
	@scripts/demo.sh

test: NEEDS = test
test: configure
	cmake --build build
	cmake -G Ninja -B build/sanitize -DKEEL_SANITIZE=ON -DCMAKE_BUILD_TYPE=Debug
	cmake --build build/sanitize
	cd build && $(CTEST)
	cd build/sanitize && $(CTEST) -L unit
	$(PYTHON) -m pytest -q -n $(JOBS) tests/e2e tests/layers tests/os

test-long:
	KEEL_LONG=1 $(MAKE) test

test-powercut: NEEDS = test powercut
test-powercut: all
	$(PYTHON) -m pytest -q tests/crash/powercut

fuzzers:
	@scripts/setup.sh build fuzz
	cmake -G Ninja -B build/fuzz -DCMAKE_C_COMPILER=clang -DKEEL_SANITIZE=ON \
		-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG='-g1 -fsanitize=fuzzer-no-link'
	cmake --build build/fuzz --target fuzzers

test-fuzz: fuzzers
	$(FUZZ)

fuzz: fuzzers
	$(FUZZ) --seconds "$$DURATION"

docs: NEEDS = docs
docs: configure
	cmake --build build --target dump-tables
	$(PYTHON) -m scripts.docgen.generate build/dump-tables

lint: NEEDS = lint
lint: configure
	scripts/lint.sh

bench: NEEDS = bench
bench: all
	cmake --build build --target bench-replace
	$(PYTHON) -m bench

install: configure
	cmake -B build -DCMAKE_INSTALL_PREFIX="$$PREFIX"
	cmake --build build --target command library manual
	cmake --install build

package: NEEDS = package
package: configure
	scripts/package.sh

clean:
	rm -rf build
