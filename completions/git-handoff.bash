# bash completion for git-handoff. The candidates come from the program's own definition of its commands.
# shellcheck shell=bash

# Git's completion calls this for `git handoff`, and sets __git_cmd_idx to the place of that word.
_git_handoff() {
    local cur cword words value first=$((${__git_cmd_idx:-0} + 1))
    _get_comp_words_by_ref -n =: cur cword words
    COMPREPLY=()
    while IFS=$'\t' read -r value _; do
        # The shell replaces only what follows the `=` of an option.
        [[ $cur == --*=* && $COMP_WORDBREAKS == *=* ]] && value=${value#*=}
        printf -v value '%q ' "$value"
        COMPREPLY+=("$value")
    done < <(git-handoff complete -- "${words[@]:first:cword-first}" "$cur" 2>/dev/null)
}

complete -o bashdefault -o default -o nospace -F _git_handoff git-handoff
