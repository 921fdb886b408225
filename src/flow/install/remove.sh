# shellcheck shell=sh
set -e
bin=${HOME:?}/.local/bin
for name in git-handoff-push git-handoff-pull git-handoff-ff git-handoff; do
	if [ -e "$bin/$name" ] || [ -L "$bin/$name" ]; then
		[ -n "${dry_run:-}" ] || rm -f "$bin/$name"
		report removed "$bin"
	fi
done
[ -n "${dry_run:-}" ] || report other "$(command -v git-handoff)"
report end yes
