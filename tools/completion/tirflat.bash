# Completion for bash. The program gives the answers: see lib/driver/completion.h.

_tirflat() {
  local words line files=
  # COMP_WORDS is also split at each '=', so the words are taken from the line. The dot keeps an empty last word.
  read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
  local last=$((${#words[@]} - 1))
  local word="${words[last]%.}"
  word="${word//[\'\"]/}"
  COMPREPLY=()
  while IFS=$'\t' read -r line _; do
    # Bash replaces only the end of the word, which is $2.
    if [[ $line == '<files>' ]]; then files=1; else COMPREPLY+=("${line#"${word%"$2"}"}"); fi
  done < <("${words[0]/#\~/$HOME}" "${words[@]:1:last-1}" --complete "$word" 2>/dev/null)
  if [[ $files && ${#COMPREPLY[@]} == 0 ]]; then
    compopt -o default
  elif [[ $files ]]; then
    compopt -o filenames
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
  fi
}

complete -F _tirflat tirflat
