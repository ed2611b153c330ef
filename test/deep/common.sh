# shellcheck shell=bash
# What the parts of "make test-deep" share: PostgreSQL built with assertions,
# ASan and UBSan.  It is built once, and kept:
#
#   build/deep/source       the built source tree, whose test suites are used too
#   build/deep/postgresql   the installation; Debian's patches leave alone only a
#                           prefix that has "postgres" in it

source scripts/server.sh

deep=$PWD/build/deep

# PostgreSQL never frees much of its memory, and measures its stack by address.
export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1
export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1

# Put a clean source tree in $deep/source, from PG_SOURCE or from Debian.
fetch_source() {
	local major

	rm -rf "$deep/download"
	mkdir -p "$deep/download"
	if [[ ${PG_SOURCE:-} ]]; then
		[[ -x $PG_SOURCE/configure ]] || die "PG_SOURCE=$PG_SOURCE is not PostgreSQL's source."
		cp -a "$PG_SOURCE/." "$deep/download/source"
		[[ ! -e $PG_SOURCE/GNUmakefile ]] || make -s -C "$deep/download/source" distclean >/dev/null
	else
		major=$(packaged_major) || return
		want dpkg-dev has dpkg-source
		install_missing
		env -C "$deep/download" apt-get -qq source "postgresql-$major" >/dev/null || return
	fi
	mv "$deep"/download/*/ "$deep/source"
	rm -rf "$deep/download"
}

compile_server() {
	local make=(make -s -j"$(nproc)" COPT=) module

	cd "$deep/source" || return
	./configure --prefix="$deep/postgresql" --enable-cassert --enable-tap-tests --with-icu \
		--without-readline --without-zlib \
		CFLAGS='-Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all' || return
	# SQL's shift operators pass any count on to C, as sqlsmith soon finds.
	"${make[@]}" -C src/backend generated-headers || return
	"${make[@]}" -C src/backend/utils/adt COPT=-fno-sanitize=shift int.o int8.o || return
	"${make[@]}" install || return
	for module in auto_explain pageinspect pg_stat_statements; do
		"${make[@]}" -C "contrib/$module" install || return
	done
}

# End a part that cannot run, with the status that scripts/test-deep knows.
skip() {
	warn "$@"
	exit 77
}

# Point PG_CONFIG at the sanitized server, which is built first if need be.
use_sanitized_server() {
	export PG_CONFIG=$deep/postgresql/bin/pg_config

	[[ ! -e $deep/built ]] || return 0
	[[ -d $deep/source ]] || fetch_source ||
		skip "Could not get PostgreSQL's source.  Give apt a deb-src entry, or set PG_SOURCE."

	want gcc has gcc
	want bison has bison
	want flex has flex
	want pkg-config has pkg-config
	want libicu-dev has_header unicode/ucol.h
	want libipc-run-perl perl -MIPC::Run -e 1
	install_missing

	say "Building PostgreSQL with assertions and sanitizers, which takes a while"
	(compile_server) &>"$deep/build.log" || die "Could not build PostgreSQL: see $deep/build.log."
	touch "$deep/built"
}

# check_logs FILE...: fail if a server process crashed.  Some tests send SIGKILL.
check_logs() {
	! grep -aE -m5 -A25 'TRAP: |PANIC: |runtime error: |ERROR: \w+Sanitizer|terminated by signal ([^9]|9[0-9])' "$@" ||
		die "A server process crashed: see $*"
}
