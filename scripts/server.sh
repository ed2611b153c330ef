# shellcheck shell=bash
# Throwaway servers, run from a private installation in a temporary directory:
#
#   $tmp/install   PostgreSQL with sfopt added
#   $tmp/run       data, socket and log, closed to all but the server's user

source scripts/build.sh

# Nothing inherited may lead a client to another server, or change a result.
for variable in "${!PG@}" "${!LC_@}"; do
	[[ $variable == PG_* ]] || unset "$variable"
done
export LANG=C.UTF-8

# Run a command in $tmp/run as the server's user, which must not be root.
as_server() {
	local become=()

	((EUID != 0)) || become=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
	"${become[@]}" env -C "$tmp/run" HOME="$tmp/run" TMPDIR="$tmp/run" "$@"
}

# Stop every server under $tmp, those of an interrupted TAP test included.
clean_up() {
	local pid_file

	trap '' INT TERM HUP
	set +e
	find "$tmp" -name postmaster.pid | while read -r pid_file; do
		as_server pg_ctl stop -s -m immediate -D "${pid_file%/*}"
	done
	[[ ! -e $tmp/run/server.log ]] || cp "$tmp/run/server.log" "$build"
	rm -rf "$tmp"
}

# Complete the directory $1 with the server, and put it first on PATH.  The server
# finds its files relative to its executable after resolving links, so the
# programs that care are copied, and the rest is linked.
relocate_postgres() {
	local stage=$1 bindir sharedir pkglibdir dir

	bindir=$("$PG_CONFIG" --bindir)
	sharedir=$("$PG_CONFIG" --sharedir)
	pkglibdir=$("$PG_CONFIG" --pkglibdir)

	install -D -t "$stage$bindir" "$bindir"/{postgres,initdb,pg_ctl,pg_config}
	ln -s -t "$stage$bindir" "$bindir"/{pg_controldata,pg_resetwal,pg_dump,pg_dumpall,pg_restore,psql,vacuumdb} # for pg_upgrade
	for dir in "$sharedir" "$sharedir/extension" "$pkglibdir"; do
		find "$dir/" -mindepth 1 -maxdepth 1 ! -name extension ! -name 'sfopt[.-]*' \
			-exec ln -s -t "$stage$dir" {} +
	done
	PATH=$stage$bindir:$bindir:$PATH

	# conda overwrites the compiled-in paths with shorter ones and pads them with
	# zeros, which defeats relocation.  Move them once more in the same way.
	if [[ $(pg_config --sharedir) == "$sharedir" ]]; then
		for dir in "$sharedir" "$pkglibdir"; do
			perl -0777 -spi -e 's/\Q$dir\E\0{$room}(?=\0)/$stage$dir/g' -- \
				-dir="$dir" -stage="$stage" -room="${#stage}" "$stage$bindir"/{postgres,initdb,pg_ctl,pg_config}
		done
	fi

	as_server test -r "$stage$sharedir/postgres.bki" ||
		die "As root, servers run as user nobody, who must be able to read $sharedir and $tmp."
}

# install_privately DIRECTORY.  Runs side by side take turns at a build directory.
install_privately() {
	say "Building sfopt for $("$PG_CONFIG" --version)"
	{ flock 9; build_make install DESTDIR="$1"; } 9<"$build"
	relocate_postgres "$1"
}

# Build sfopt into a private installation, which goes away on exit.
stage_installation() {
	want perl has prove
	prepare_build

	tmp=$(mktemp -d -t sfopt.XXXXXX)
	trap clean_up EXIT
	chmod 755 "$tmp"
	mkdir -m 700 "$tmp/run"
	((EUID != 0)) || chown nobody "$tmp/run"

	install_privately "$tmp/install"
}

# start_server [SETTING=VALUE]...: start a server, and point libpq at it.
start_server() {
	export PGHOST=$tmp/run PGPORT=5432 PGUSER=postgres PGDATABASE=postgres

	as_server initdb -D data -U "$PGUSER" -A trust -E UTF8 --no-sync >/dev/null
	printf '%s\n' "listen_addresses=''" "unix_socket_directories='$PGHOST'" \
		shared_preload_libraries=sfopt fsync=off "$@" >>"$tmp/run/data/postgresql.conf"
	as_server pg_ctl start -s -D data -l server.log || die "$(cat "$tmp/run/server.log")"
}

# stop_server LOG: remove the server, to make room for another, and keep its log.
stop_server() {
	as_server pg_ctl stop -s -m immediate -D data || true
	mv "$tmp/run/server.log" "$1"
	rm -r "$tmp/run/data"
}

# start_workload_server DEFAULT_ROWS: start a server for measurements, with the
# workload defined at ROWS rows a table.  No table is loaded yet.
start_workload_server() {
	local buffers limit settings

	export ROWS=${ROWS:-$1}
	[[ $ROWS =~ ^[1-9][0-9]{3,}$ ]] || die "ROWS must be a whole number, 1000 or more."

	# In megabytes: 6GB for ten million rows, but at most a quarter of memory.
	buffers=$((128 + ROWS * 6 / 10000))
	limit=$(awk '/^MemTotal:/ { print int($2 / 4096) }' /proc/meminfo)

	read -ra settings <<<"${SETTINGS:-}"
	stage_installation
	start_server "shared_buffers=$((buffers < limit ? buffers : limit))MB" work_mem=256MB \
		max_parallel_workers_per_gather=1 jit=off timezone=UTC sfopt.recluster_interval=0 sfopt.refresh_interval=0 \
		wal_level=minimal max_wal_senders=0 max_wal_size=4GB "${settings[@]}"
	psql -Xq -v ON_ERROR_STOP=1 -v rows="$ROWS" -c 'CREATE EXTENSION sfopt' -f bench/workload.sql
}
