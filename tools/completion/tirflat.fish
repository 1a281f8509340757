# Completion for fish. The program gives the answers: see lib/driver/completion.h.

function __tirflat_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor | string replace --all --regex '[\'"]' '')
    for line in ($words --complete "$word" 2>/dev/null)
        if test "$line" = '<files>'
            set -l head (string match --regex '^.*=' -- "$word")
            printf '%s\n' "$head"(__fish_complete_path (string replace --regex '^.*=' '' -- "$word"))
        else
            printf '%s\n' $line
        end
    end
end

complete --command tirflat --no-files --arguments '(__tirflat_complete)'
