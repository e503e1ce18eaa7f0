#compdef atrace
# zsh completion for atrace(1).

_atrace_describe() {
    case $1 in
    # @BODY@
    esac
}

_atrace_value() {
    case ${@[-1]} in
    DIR) _files -/ ;;
    FILE* | PATH*) _files ;;
    USER) _users ;;
    *) _message ${@[-1]} ;;
    esac
}

# A sandbox may choose its name: only those that need no quoting are offered.
_atrace_sessions() {
    local -a names where=($outer)
    local flag
    for flag in --dir --config; do
        (( ! $+opt_args[$flag] )) || where+=($flag ${(Q)opt_args[$flag]})
    done
    names=(last ${(f)"$($program ls --json ${where/#\~\//$HOME/} 2>/dev/null |
        LC_ALL=C sed -n 's/^{"id":"[0-9a-f]*","name":"\([[:alnum:]_][[:alnum:]_.+/-]*\)".*/\1/p')"})
    _alternative 'sessions:session:compadd -a names' 'files:session file:_path_files -g "*.atrace"'
}

_atrace() {
    local program=${words[1]/#\~\//$HOME/} operands context state state_descr line
    local -a flags summaries outer
    local -A opt_args

    _arguments '--version[show the version]' '--help[list the commands]' \
        '--dir=[the state folder]:DIR:_files -/' '--config=[the settings]:FILE:_files' \
        '1:command:->command' '*::argument:->argument' && return
    outer=(${(Qkv)opt_args})
    if [[ $state == command || $words[1] == help ]]; then
        _atrace_describe ''
        _describe command summaries
        return
    fi
    _atrace_describe $words[1]
    if [[ $words[1] == run ]]; then
        _arguments -S $flags '*:::command:_normal'
    elif [[ ${operands#\[} == SESSION* ]]; then
        _arguments -S $flags '1:session:_atrace_sessions' '*: :'
    else
        _arguments -S $flags
    fi
}

_atrace "$@"
