#!/bin/sh
# Keeps FILE equal to an item, with nothing but curl, and prints a line for each version.
# Usage: follow.sh NAMESPACE/NAME FILE    (the name percent-encoded)
set -eu
item=${1:?usage: follow.sh NAMESPACE/NAME FILE} file=${2:?usage: follow.sh NAMESPACE/NAME FILE} etag=
socket=${WAKUSYNC_SOCKET:-/run/wakusync/wakusync.sock}

while :; do
	# With an ETag, the daemon answers when there is another version, or with 304 after a minute.
	headers=$(curl --silent --show-error --unix-socket "$socket" --header "If-None-Match: $etag" \
		--dump-header - --output "$file.new" "http://localhost/v1/bodies/$item?wait=60s") || headers=
	case $headers in
	"HTTP/1.1 200"*)
		mv "$file.new" "$file"
		etag=$(echo "$headers" | sed -n 's/^ETag: \(".*"\).*/\1/p')
		echo "$file is now $etag"
		;;
	"HTTP/1.1 304"*) ;;
	*) # no such item, or no daemon: say why, and keep the file that is there
		[ -z "$headers" ] || cat "$file.new" >&2
		rm -f "$file.new"
		sleep 1
		;;
	esac
done
