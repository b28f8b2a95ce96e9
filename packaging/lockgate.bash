# shellcheck shell=bash
# Bash completion. The words come from --help, so they are always those of the installed release.
_lockgate() {
    local current=${COMP_WORDS[COMP_CWORD]} command=("$1") word help words

    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        help=$("${command[@]}" --help 2>/dev/null)
        [[ $help == *$'\nCommands:\n'* && $help == *$'\n'"  $word "* ]] || break
        command+=("$word")
    done
    help=$("${command[@]}" --help 2>/dev/null)
    if [[ $current == -* ]]; then
        words=$(sed -En 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
    else
        words=$(sed -En '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p' <<<"$help")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _lockgate lockgate
