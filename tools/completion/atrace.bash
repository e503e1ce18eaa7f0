# shellcheck shell=bash disable=SC2034 # the generated cases set variables of their caller
# bash completion for atrace(1).

_atrace_describe() {
    case $1 in
    # @BODY@
    esac
}

# Offers those of the lines on standard input that begin with $1. Not compgen -W, which would expand them.
_atrace_offer() {
    local candidate
    while IFS= read -r candidate; do
        [[ $candidate != "$1"* ]] || COMPREPLY+=("$candidate")
    done
}

_atrace() {
    local current=${COMP_WORDS[COMP_CWORD]} command='' flag='' operand_count=0 state=() index word
    local commands='' operands='' flags='--help --version' valued=' --dir=DIR --config=FILE '
    COMPREPLY=()

    # bash splits --dir=DIR into three words.
    [[ $current != = ]] || current=
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == = ]]; then
            continue
        elif [[ $flag ]]; then
            [[ $flag != --dir && $flag != --config ]] || state+=("$flag" "${word/#\~\//$HOME/}")
            flag=
        elif [[ $valued == *" $word="* ]]; then
            flag=$word
        elif [[ $word != -* && $command ]]; then
            operand_count=$((operand_count + 1))
        elif [[ $word != -* && $word != help ]]; then
            command=$word
            _atrace_describe "$command"
        fi
    done

    # Where nothing is offered, bash completes file names.
    if [[ $flag ]]; then
        return 0
    elif [[ $current == -* ]]; then
        _atrace_offer "$current" <<<"${flags// /$'\n'}"
    elif [[ ! $command ]]; then
        _atrace_describe ''
        _atrace_offer "$current" <<<"${commands// /$'\n'}"
    elif ((operand_count > 0)); then
        return 0
    elif [[ ${operands#[} == SESSION* ]]; then
        # A sandbox may choose its name: only those that need no quoting are offered.
        _atrace_offer "$current" < <(
            echo last
            "${1/#\~\//$HOME/}" ls --json "${state[@]}" 2>/dev/null |
                LC_ALL=C sed -n 's/^{"id":"[0-9a-f]*","name":"\([[:alnum:]_][[:alnum:]_.+/-]*\)".*/\1/p'
        )
    elif [[ $command == run ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    fi
}

complete -o default -F _atrace atrace
