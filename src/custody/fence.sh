# shellcheck shell=sh disable=SC2317 # the guards are called through handoff_each_fence
# git-handoff's fence. Every hook in hooks/ sources this file: it refuses to move a lane that is held elsewhere, and
# then runs the user's own hook of the same name. It needs only Git, and as a rule starts no process at all.

handoff_hook=${0##*/}
handoff_dir=${0%/*}/..
handoff_tab='	'

handoff_git_dir=${GIT_DIR:-.git}
if [ -f "$handoff_git_dir" ]; then
	IFS= read -r handoff_git_dir <"$handoff_git_dir"
	handoff_git_dir=${handoff_git_dir#gitdir: }
fi
handoff_worktree=
[ ! -f "$handoff_git_dir/commondir" ] || handoff_worktree=${handoff_git_dir##*/}

# Git is asked for its settings only when a file that could change them is newer than its last answer.
handoff_settings=$handoff_dir/hook-settings/of-$handoff_worktree
handoff_are_fresh() {
	for handoff_file in "$handoff_dir/../config" "$handoff_dir/../hooks" "$handoff_git_dir/config.worktree" \
		"${GIT_CONFIG_GLOBAL:-$HOME/.gitconfig}" "${XDG_CONFIG_HOME:-$HOME/.config}/git/config" "$handoff_head_file"; do
		# shellcheck disable=SC3013 # every shell has -nt, and POSIX has had it since 2024
		[ ! -e "$handoff_file" ] || [ "$handoff_settings" -nt "$handoff_file" ] || return 1
	done
}
# Fails for an answer that is cut short, as it is while another hook writes it.
handoff_take_settings() {
	handoff_own_hooks=$handoff_dir/../hooks handoff_lanes='' handoff_head_file=''
	while read -r handoff_key handoff_value; do
		case $handoff_key:$handoff_value in
		end:) return 0 ;;
		core.hookspath:*handoff/hooks) ;;
		core.hookspath:*) handoff_own_hooks=$handoff_value ;;
		includeif.*) handoff_head_file=$handoff_git_dir/HEAD ;;
		*) handoff_lanes="$handoff_lanes $handoff_key=$handoff_value " ;;
		esac
	done
	return 1
}
[ -f "$handoff_settings" ] || handoff_settings=$handoff_dir/hook-settings/foreseen
if ! { [ -f "$handoff_settings" ] && handoff_take_settings <"$handoff_settings" && handoff_are_fresh; }; then
	handoff_settings=$handoff_dir/hook-settings/of-$handoff_worktree
	handoff_answer=$(git config --path --get-regexp '^(core\.hookspath|branch\..*\.handofflane|includeif\.onbranch:.*)$')
	handoff_take_settings <<-END
		$handoff_answer
		end
	END
	{
		[ -d "${handoff_settings%/*}" ] || mkdir "${handoff_settings%/*}"
		printf '%s\nend\n' "$handoff_answer" >"$handoff_settings"
		# A hook that the user has added since gets a stand-in, in place of a link to the default folder or of nothing.
		for handoff_file in "$handoff_own_hooks"/*; do
			handoff_stand_in=$handoff_dir/hooks/${handoff_file##*/}
			case ${handoff_file##*/} in *.* | *[!a-z4-]*) continue ;; esac
			[ -f "$handoff_file" ] || continue
			[ -L "$handoff_stand_in" ] || [ ! -e "$handoff_stand_in" ] || continue
			[ ! -e "$handoff_stand_in" ] || ! grep -q 'git lfs' "$handoff_stand_in" || continue
			rm -f "$handoff_stand_in" && cp -p "$handoff_dir/hooks/reference-transaction" "$handoff_stand_in"
		done
	} 2>/dev/null
fi

handoff_own=$handoff_own_hooks/$handoff_hook
# A commit runs this hook up to seven times, so the shell is spared reading the rest where it can be.
case $handoff_hook:${1-} in
*:prepared) ;;
reference-transaction:*) [ -x "$handoff_own" ] || exit 0 ;;
esac

handoff_refuse() {
	handoff_age=$(($(date +%s) - handoff_time))
	handoff_ago='just now'
	for handoff_unit in 60:minute 3600:hour 86400:day; do
		handoff_count=$((handoff_age / ${handoff_unit%:*}))
		[ "$handoff_count" -lt 1 ] || handoff_ago="1 ${handoff_unit#*:} ago"
		[ "$handoff_count" -lt 2 ] || handoff_ago="$handoff_count ${handoff_unit#*:}s ago"
	done
	printf '%s\n' "error: $1 $handoff_what $handoff_ago" \
		"hint: bring it back:          $handoff_way_back" \
		'hint: or carry on without it: git handoff release' >&2
	[ "$handoff_hook" != reference-transaction ] ||
		echo 'hint: Git may have changed files before it was stopped: see git status' >&2
	exit 1
}

# Runs the function $1 once for each fence, with its fields set.
handoff_each_fence() {
	[ -f "$handoff_dir/fence.config" ] || return 0
	while IFS=$handoff_tab read -r handoff_mark handoff_lane handoff_ref handoff_place handoff_pinned handoff_mode \
		handoff_time handoff_name handoff_what handoff_way_back; do
		# The shell reads a byte at a time, and what follows the comments is for Git.
		case $handoff_mark in '#lane') "$@" ;; '#'*) ;; *) break ;; esac
	done <"$handoff_dir/fence.config"
}

# Refuses to move the branch $1 to $2. An empty $2 stands for any new commit.
handoff_guard_branch() {
	if [ "$handoff_lane" = - ]; then
		[ "$1" = "$handoff_ref" ] || return 0
	else
		# The key follows a rename. It is copied with a branch too, so the known name comes first.
		case $handoff_lanes in
		*" branch.${handoff_ref#refs/heads/}.handofflane=$handoff_lane "*) [ "$1" = "$handoff_ref" ] || return 0 ;;
		*" branch.${1#refs/heads/}.handofflane=$handoff_lane "*) ;;
		*) return 0 ;;
		esac
	fi
	# gc, pack-refs and stash report the ref with the value that it has.
	[ -n "$2" ] && [ "$2" = "$(git rev-parse -q --verify "$1")" ] && return 0
	[ "$handoff_mode" = lenient ] || handoff_name=${1#refs/heads/}
	handoff_refuse "$handoff_name"
}

# Refuses to move a detached HEAD to $1 from where it was handed over.
handoff_guard_detached() {
	[ "$handoff_pinned" != - ] && [ "$handoff_place" = "worktrees/$handoff_worktree" ] || return 0
	[ "$1" != "$handoff_pinned" ] && ! git symbolic-ref -q HEAD >/dev/null || return 0
	[ "$(git rev-parse -q --verify HEAD)" = "$handoff_pinned" ] || return 0
	# A submodule follows its parent to other branches, which moves it to commits that exist already.
	if [ "$handoff_mode" = lenient ] && [ -n "$1" ]; then
		[ -z "$(git for-each-ref --count=1 --contains "$1" refs/heads refs/remotes refs/tags)" ] || return 0
	fi
	handoff_refuse "$handoff_name"
}

handoff_guard_checked_out() {
	read -r handoff_head <"$handoff_git_dir/HEAD"
	[ "$handoff_head" != 'ref: refs/heads/.invalid' ] || handoff_head="ref: $(git symbolic-ref -q HEAD)"
	case $handoff_head in
	'ref: refs/'*) handoff_each_fence handoff_guard_branch "${handoff_head#ref: }" '' ;;
	*) handoff_each_fence handoff_guard_detached '' ;;
	esac
}

handoff_guard_update() {
	case $2 in ref:*) return ;; *[!0]*) ;; *) return ;; esac
	case $3 in
	refs/heads/*) handoff_each_fence handoff_guard_branch "$3" "$2" ;;
	HEAD) handoff_each_fence handoff_guard_detached "$2" ;;
	# This stops a merge or a pull before it touches a file.
	ORIG_HEAD) case ${GIT_REFLOG_ACTION-} in merge* | pull*) handoff_guard_checked_out ;; esac ;;
	esac
}

case $handoff_hook:${1-} in
reference-transaction:prepared)
	if [ -x "$handoff_own" ]; then
		handoff_updates=$(cat)
		printf '%s\n' "$handoff_updates" | while read -r handoff_old handoff_new handoff_updated; do
			handoff_guard_update "$handoff_old" "$handoff_new" "$handoff_updated"
		done || exit 1
		printf '%s\n' "$handoff_updates" | "$handoff_own" "$@"
		exit
	fi
	# The shell reads a byte at a time, so a long list goes through grep.
	for _ in 1 2 3 4 5 6 7 8; do
		read -r handoff_old handoff_new handoff_updated || exit 0
		handoff_guard_update "$handoff_old" "$handoff_new" "$handoff_updated"
	done
	grep -a -e ' refs/heads/' -e 'HEAD$' | while read -r handoff_old handoff_new handoff_updated; do
		handoff_guard_update "$handoff_old" "$handoff_new" "$handoff_updated"
	done || exit 1
	exit 0
	;;
pre-rebase:*)
	if [ -n "${2-}" ]; then
		handoff_each_fence handoff_guard_branch "refs/heads/${2#refs/heads/}" ''
	else
		handoff_guard_checked_out
	fi
	;;
pre-commit:* | applypatch-msg:*) handoff_guard_checked_out ;;
esac

[ ! -f "$handoff_own" ] || [ ! -x "$handoff_own" ] || exec "$handoff_own" "$@"
exit 0
