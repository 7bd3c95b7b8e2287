# Completion of weft for fish. `weft complete` knows the subcommands and their options.

function __weft_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l answer ($words[1] complete -- $words[2..] "$typed" 2>/dev/null)
    switch "$answer[1]"
        case :files
            __fish_complete_path "$typed"
        case ':program *'
            set -e words[1..(string split -f 2 ' ' $answer[1])]
            complete -C (string join ' ' -- (string escape -- $words) "$typed")
        case '*'
            string join \n -- $answer
    end
end

complete -c weft -f -a '(__weft_complete)'
