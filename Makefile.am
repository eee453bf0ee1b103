# One non-recursive build. Each directory lists its own files in a module.am.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src $(EVENT_CFLAGS) $(CARES_CFLAGS) $(NGHTTP2_CFLAGS) \
	$(OPENSSL_CFLAGS) $(YAML_CFLAGS) $(ZLIB_CFLAGS) $(JANSSON_CFLAGS) $(SQLITE_CFLAGS) \
	$(SYSTEMD_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
ARFLAGS = cr
# A module whose files need more than AM_CPPFLAGS adds that here too.
LINT_CPPFLAGS = -Isrc -Itests -Itests/unit

bin_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
man_MANS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README.md .ci/run .clang-format .clang-tidy .dockerignore .eslintrc.yml .flake8 \
	.gitignore .mypy.ini

# Everything below the event loop, in link order.
PURE_LIBS = libconfig.a libpolicy.a libhttp.a libbase.a $(YAML_LIBS) $(JANSSON_LIBS) -lm
# The same, up to the event loop and the resolver, and then up to the proxy.
IO_LIBS = libdns.a libio.a libtls.a libobserve.a $(PURE_LIBS) $(CARES_LIBS) $(OPENSSL_LIBS) \
	$(EVENT_LIBS)
PROXY_LIBS = libproxy.a liboutbox.a libtrace.a libcall.a libstore.a libfleet.a libupstream.a \
	libh2.a libh2wire.a libh1.a libh1wire.a libbody.a libintercept.a $(IO_LIBS) \
	$(NGHTTP2_LIBS) $(HIREDIS_LIBS) $(SQLITE_LIBS) $(ZLIB_LIBS)

include src/base/module.am
include src/http/module.am
include src/policy/module.am
include src/config/module.am
include src/observe/module.am
include src/tls/module.am
include src/io/module.am
include src/intercept/module.am
include src/dns/module.am
include src/stream/module.am
include src/body/module.am
include src/h1/wire.am
include src/h1/module.am
include src/h2/module.am
include src/upstream/module.am
include src/fleet/module.am
include src/store/module.am
include src/call/module.am
include src/trace/module.am
include src/outbox/module.am
include src/proxy/module.am
include src/admin/module.am
include src/control/module.am
include src/daemon/module.am
include src/exec/module.am
include src/cli/module.am
include src/sim/module.am
include src/demo/module.am
include tests/unit/module.am
include tests/fuzz/module.am
include tests/bench/module.am
include conf/module.am
include systemd/module.am
include docs/module.am

# These directories go into the tarball whole, less what a build inside the sources leaves there.
dist-hook:
	tar -C $(srcdir) -cf - --exclude=__pycache__ --exclude='.?*' --exclude='*.o' \
		--exclude='*.log' --exclude='*.trs' \
		$$(printf -- '--exclude=%s ' $(check_PROGRAMS) $(noinst_PROGRAMS)) \
		conf docs packaging scripts tests | tar -C $(distdir) -xf - --no-same-owner --skip-old-files

# For scripts/lint: the generated sources, and flags that compile any C file from any directory.
.PHONY: built-sources print-lint-flags
built-sources: $(BUILT_SOURCES)
print-lint-flags:
	@printf '%s\n' '$(DEFS) -I"$(abs_builddir)" $(AM_CPPFLAGS) $(LINT_CPPFLAGS) $(AM_CFLAGS)'
