# shellcheck shell=bash
# Completion of weft for bash. `weft complete` knows the subcommands and their options.

_weft() {
    # shellcheck disable=SC2034  # _init_completion sets them all.
    local cur prev words cword answer
    _init_completion -n =: || return
    answer=$("${words[0]/#\~/$HOME}" complete -- "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
    case $answer in
    '') ;;
    :files) _filedir ;;
    :program*)
        # COMP_WORDS is also split at = and :, so the program is further along in it.
        local before offset=0
        printf -v before %s "${words[@]:0:${answer#* }}"
        while [[ $before ]] && ((offset < COMP_CWORD)); do
            before=${before#"${COMP_WORDS[offset++]}"}
        done
        _command_offset $offset
        ;;
    *) mapfile -t COMPREPLY < <(cut -f 1 <<<"$answer") ;;
    esac
}

complete -F _weft weft
