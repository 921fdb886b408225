# shellcheck shell=sh
report kernel "$(uname -s)"
report processor "$(uname -m)"
report home "${HOME:-}"
report git "$(git version 2>/dev/null)"
report cargo "$(command -v cargo)"
report program "$(command -v git-handoff)"
report version "$(git-handoff --version 2>/dev/null </dev/null)"
report protocol "$(git-handoff serve --protocol 2>/dev/null </dev/null)"
for name in push pull ff; do
	command -v "git-handoff-$name" >/dev/null || report lacks "$name"
done
report end yes
