# Completes commands, flags and their choices, and otherwise file names. The build puts
# _chargeonce_words, made from the program's tables, in front of this.
_chargeonce() {
    local current=$2 previous=$3 command=${COMP_WORDS[1]} words
    # Bash splits --flag=value at the equals sign.
    if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi

    if ((COMP_CWORD == 1)); then
        words="$(_chargeonce_words commands) --help --version"
    elif [[ $current == -* ]]; then
        words="$(_chargeonce_words flags "$command") $(_chargeonce_words flags all) --config --help"
    else
        words="$(_chargeonce_words values "$command" "$previous")"
        words+=" $(_chargeonce_words values all "$previous")"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _chargeonce chargeonce
