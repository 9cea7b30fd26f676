# shellcheck shell=bash
# Bash completion for ophunt. The words come from the program itself.
_ophunt() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} help words=
    help=$("$1" --help)
    if [[ $before == --card ]]; then
        words=$("$1" cards --format csv | tail -n +2 | cut -d, -f2)
    elif [[ $word == -* ]]; then
        words=$(sed -n 's/^  \(-[a-z-]*\).*/\1/p' <<<"$help")
    elif [[ $before == --* ]]; then
        words=$(sed -n "s/^  $before \([a-z0-9.-]*|[a-z0-9.|-]*\).*/\1/p" <<<"$help" | tr '|' ' ')
    fi
    if [[ -z $words && ($before != -* || $before == --net) ]]; then
        words=$("$1" nets --format csv | tail -n +2 | cut -d, -f1)
        ((COMP_CWORD > 1)) || words+=" $(sed -n 's/^  ophunt \[\?\([a-z]*\).*/\1/p' <<<"$help")"
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word"; compgen -f -- "$word")
    else
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    fi
}
complete -o default -o filenames -F _ophunt ophunt
