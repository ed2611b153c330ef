# shellcheck shell=bash
# Finds PostgreSQL, or installs it, and keeps one build directory for each
# server and COPT.

source scripts/common.sh

has_header() { gcc -E -include "$1" -x c /dev/null; }

# Print the major version of the distribution's own PostgreSQL.
packaged_major() {
	apt-cache depends postgresql 2>/dev/null | grep -Po 'Depends: postgresql-\K\d+$'
}

# Set PG_CONFIG and major, and note the packages that a build and a server lack.
find_postgres() {
	local root

	if root=$("${PG_CONFIG:-pg_config}" --bindir 2>/dev/null); then
		major=$("${PG_CONFIG:-pg_config}" --version | grep -Po '^PostgreSQL \K\d+')
		root=${root%/bin}
	elif [[ ${PG_CONFIG:-} ]]; then
		die "Could not run PG_CONFIG=$PG_CONFIG."
	else
		major=$(packaged_major || { can_install && apt_get update && packaged_major; }) ||
			die "Install gcc and PostgreSQL 15 to 18 with its server development files" \
				"(Debian's postgresql and postgresql-server-dev-all), or set PG_CONFIG."
		root=/usr/lib/postgresql/$major
	fi
	((major >= 15 && major <= 18)) ||
		die "sfopt needs PostgreSQL 15 to 18, and this system has $major.  Install one" \
			"(see https://www.postgresql.org/download/) and set PG_CONFIG to its pg_config."
	PG_CONFIG=$root/bin/pg_config

	want gcc has gcc
	want libc6-dev has_header stdio.h
	if [[ $root == /usr/lib/postgresql/* ]]; then
		want "postgresql-$major" test -x "$root/bin/postgres"
		want "postgresql-server-dev-$major" test -e "/usr/include/postgresql/$major/server/postgres.h"
		want libicu-dev has_header unicode/ucol.h
	fi
}

# Install what is missing and set build, a directory of links to the sources.
# VPATH would not do: it takes the objects of an in-tree build for its own.
prepare_build() {
	find_postgres
	install_missing

	build=build/pg$major-$({ "$PG_CONFIG"; echo "${COPT:-}"; } | md5sum | cut -c1-6)
	mkdir -p "$build"
	find "$build" -xtype l -delete
	find src -type d -exec mkdir -p "$build/{}" \; -o \
		! -name '*.o' ! -name '*.bc' ! -name '*.inc' -exec ln -sfr {} "$build/{}" \;
	ln -sfr -t "$build" pgxs.mk sfopt.control .clang-tidy expected scripts sql test update[s]
}

# Run make in the build directory.  A packaged server may name a compiler that
# only its packager has, along with a warning that gcc before 14 does not know.
build_make() {
	local cc cflags overrides=()

	cc=$("$PG_CONFIG" --cc)
	if ! has "${cc%% *}"; then
		cflags=$("$PG_CONFIG" --cflags)
		overrides=(CC=gcc CFLAGS="${cflags/-Wmissing-variable-declarations/} ${COPT:-}")
	fi
	C_INCLUDE_PATH=scripts/include${C_INCLUDE_PATH:+:$C_INCLUDE_PATH} \
		make -s -j"$(nproc)" -C "$build" -f pgxs.mk \
		PG_CONFIG="$PG_CONFIG" with_llvm=no "${overrides[@]}" "$@"
}
