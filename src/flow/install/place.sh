# shellcheck shell=sh
# The caller defines `obtain`, which writes "$stage/bin/git-handoff", and `wanted`, what its --version must print.
set -e
bin=${HOME:?}/.local/bin
mkdir -p "$bin"
# What an install that was killed has left.
find "$bin/" -maxdepth 1 -name '.git-handoff-install.*' -mtime +0 -exec rm -rf {} + 2>/dev/null || :
stage=$(mktemp -d "$bin/.git-handoff-install.XXXXXX")
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT TERM PIPE
mkdir "$stage/bin"
obtain
chmod 755 "$stage/bin/git-handoff"
if [ "$("$stage/bin/git-handoff" --version </dev/null)" != "${wanted:?}" ]; then
	report unfit yes
	exit 1
fi
sync "$stage/bin/git-handoff" 2>/dev/null || sync
# One rename replaces the program under all its names, even while it runs.
mv -f "$stage/bin/git-handoff" "$bin/"
for name in push pull ff; do
	ln -s git-handoff "$stage/git-handoff-$name"
	mv -f "$stage/git-handoff-$name" "$bin/"
done
report installed "$bin"
