# shellcheck shell=bash
# Sourced first by every script: messages and system packages.

set -euo pipefail
shopt -s nullglob
umask 022
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The calling make has put its variables in the environment; its options are not for us.
unset MAKEFLAGS MAKELEVEL

say() { printf '==> %s\n' "$*" >&2; }
warn() { printf '*** %s\n' "$*" >&2; }
die() { warn "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

missing_packages=()

# want PACKAGE COMMAND...: note a Debian package as missing unless COMMAND succeeds.
want() {
	"${@:2}" &>/dev/null || missing_packages+=("$1")
}

# Can this user install packages, directly or through sudo?
can_install() {
	has apt-get && { ((EUID == 0)) || has sudo; }
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >/dev/null; }

# Install the packages that "want" has noted, or name them and stop.
install_missing() {
	local names=${missing_packages[*]}

	[[ $names ]] || return 0
	can_install || die "Install these packages (Debian's names) and try again: $names"
	say "Installing $names"
	apt_get update || warn "Could not update the package lists."
	apt_get install -y --no-install-recommends "${missing_packages[@]}" ||
		die "Could not install these packages: $names"
	missing_packages=()
}
