# fish completion for git-handoff. The candidates come from the program's own definition of its commands.
# It belongs in vendor_conf.d, since fish 3.6.0 never loads a completion file for a Git subcommand.

function __git_handoff_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program 1
    string match -q '*git-handoff' -- $words[1]; or set program (contains -i -- handoff $words)
    set -e words[1..$program]
    set -l candidates (git-handoff complete -- $words "$current" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\n' $candidates
    else
        __fish_complete_path "$current"
    end
end

complete -c git-handoff -f -a '(__git_handoff_candidates)'
complete -c git -f -a '(__git_handoff_candidates)' \
    -n 'functions -q __fish_git_using_command; and __fish_git_using_command handoff'
