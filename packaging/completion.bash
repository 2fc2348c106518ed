# shellcheck shell=bash
# Completion for wanprobe's programs. Commands, options and values all come from --help.

# usage: _wanprobe_offer WORD COMPGEN-OPTION...
_wanprobe_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "${@:2}" -- "$1")
}

_wanprobe_paths() {
    compopt -o filenames 2>/dev/null
    _wanprobe_offer "$@"
}

# usage: _wanprobe_value WORD HELP OPTION VALUE      VALUE is what the help calls it, such as FILE
_wanprobe_value() {
    local word=$1 help=$2 choices
    case "$3 $4" in
    '--interface '*)
        _wanprobe_offer "$word" -W "$(command ls /sys/class/net)" ;;
    *' FILE'*)
        _wanprobe_paths "$word" -f ;;
    *' DIR' | *' PATH')
        _wanprobe_paths "$word" -d ;;
    *' DIM'*)
        choices=$(sed -n '/^Dimensions:/,/^$/{s/^Dimensions://;p}' <<<"$help")
        compopt -o nospace 2>/dev/null
        _wanprobe_offer "${word##*,}" -P "${word%"${word##*,}"}" -W "$choices" ;;
    *' FORMAT') # its meaning starts with the choices: "a, b or c; ..."
        _wanprobe_offer "$word" -W "$(sed -n "s/^  $3 $4 *\([^;]*\).*/\1/; T; s/,\| or / /gp" <<<"$help")" ;;
    *'|'*)
        _wanprobe_offer "$word" -W "$(grep -o '\b[a-z][a-z0-9-]*' <<<"$4")" ;;
    esac
}

_wanprobe() {
    local program=$1 word=$2 previous=$3 help commands named='' given value
    COMPREPLY=()
    help=$("$program" --help 2>/dev/null) || return
    commands=$(sed -n '/^Commands/,/^$/s/^  \([a-z0-9-]\+\) .*/\1/p' <<<"$help")
    for given in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $given ]] && grep -qxF -- "$given" <<<"$commands"; then
            named=$given
            help=$("$program" "$named" --help)
            break
        fi
    done

    # Bash splits --name=value at the sign.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $previous =~ ^--[a-z0-9-]+$ ]] && value=$(sed -n "s/^  $previous \([^ ]\+\).*/\1/p" <<<"$help")
    if [[ $value ]]; then
        _wanprobe_value "$word" "$help" "$previous" "$value"
    elif [[ $word == -* || ! ${help%%$'\n\n'*} =~ INPUT|FILE\.\.\.|DIR\ URL ]]; then
        _wanprobe_offer "$word" -W "$(sed -n '/^options:/,/^$/s/^  \(--[a-z0-9-]\+\).*/\1/p' <<<"$help")"
    else
        [[ $named ]] || _wanprobe_offer "$word" -W "$commands"
        _wanprobe_paths "$word" -f
    fi
}

complete -F _wanprobe probe-agent probe-capture probe-decode probe-ship
