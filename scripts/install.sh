#!/usr/bin/env bash
# Installs what is missing of the given groups: servers, browser, lint, wrk, docker.
# Debian's packages go into the system, with their services off. conda-forge's go
# into a cache folder.
. "$(dirname "$0")/lib.sh"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/sojourn
debian=() # packages
conda=()  # folder:package

want_servers() {
	local servers name path
	servers=$(locate_servers)
	while read -r name path; do
		[ -z "$path" ] || continue
		case $name in
		valkey) conda+=(valkey:valkey-server=9) ;;
		redis8) conda+=(redis8:redis-server=8) ;;
		mysql) conda+=(mysql:mysql-server=9) ;;
		kvrocks) conda+=(kvrocks:kvrocks=2.14) ;;
		memcached) debian+=(memcached) ;;
		pgbouncer) debian+=(pgbouncer) ;;
		twemproxy) debian+=(nutcracker) ;;
		postgres) debian+=(postgresql) ;;
		mariadb) debian+=(mariadb-server) ;;
		redis7)
			if grep -qs bookworm /etc/os-release; then
				debian+=(redis-server)
			else
				conda+=(redis7:redis-server=7)
			fi
			;;
		h2)
			debian+=(libh2-java)
			have java || debian+=(default-jre-headless)
			;;
		esac
	done <<<"$servers"
	have pgrep || debian+=(procps)
}

install_conda() {
	local entry
	for entry in "${conda[@]}"; do
		echo "Installing ${entry#*:} from conda-forge into $cache/${entry%%:*}"
		micromamba create --yes --quiet --prefix "$cache/${entry%%:*}" --override-channels --channel conda-forge "${entry#*:}"
	done
}

install_debian() {
	echo "Installing from Debian: ${debian[*]}"
	local package units=() policy=/usr/sbin/policy-rc.d
	for package in "${debian[@]}"; do
		# A service that was here before is not ours to turn off.
		if dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed'; then
			continue
		fi
		case $package in
		redis-server | memcached | postgresql | pgbouncer | nutcracker) units+=("$package") ;;
		mariadb-server) units+=(mariadb) ;;
		docker.io) units+=(docker.socket docker) ;;
		esac
	done
	# Debian starts a service as it installs it, unless this file forbids that.
	if [ ! -e $policy ]; then
		trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
		printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
		as_root chmod +x $policy
	fi
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends --no-remove "${debian[@]}" >/dev/null
	if [ ${#units[@]} -gt 0 ] && [ -d /run/systemd/system ]; then
		as_root systemctl disable --now "${units[@]}"
	fi
}

for group; do
	case $group in
	servers) want_servers ;;
	browser) have chromium || have chromium-browser || have google-chrome || debian+=(chromium) ;;
	lint) [ -x "$cache/golangci-lint/bin/golangci-lint" ] || conda+=(golangci-lint:golangci-lint=2.12) ;;
	wrk) have wrk || debian+=(wrk) ;;
	docker)
		have dockerd || debian+=(docker.io)
		have ip || debian+=(iproute2)
		;;
	*) die "Unknown group $group: use servers, browser, lint, wrk or docker." ;;
	esac
done

if [ ${#debian[@]} -gt 0 ] && ! have apt-get; then
	die "Missing, and there is no apt-get to install them: ${debian[*]}.
Install them with your system's package manager, or run the tests on Docker: make test SERVERS=docker"
fi
if [ ${#conda[@]} -gt 0 ] && ! have micromamba; then
	die "Missing, and there is no micromamba to install them from conda-forge: ${conda[*]#*:}.
Install micromamba (https://mamba.readthedocs.io), or run the tests on Docker: make test SERVERS=docker"
fi

[ ${#conda[@]} -eq 0 ] || install_conda &
conda_job=$!
[ ${#debian[@]} -eq 0 ] || install_debian
wait $conda_job
