#compdef weft
# Completion of weft for zsh. `weft complete` knows the subcommands and their options.

local -a answer
answer=(${(f)"$(${~words[1]} complete -- "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
case $answer[1] in
:files) _files ;;
:program*)
    local start=${answer[1]#* }
    shift $start words
    ((CURRENT -= start))
    _normal
    ;;
*)
    answer=(${${answer%$'\t'}/$'\t'/:})
    _describe weft answer
    ;;
esac
