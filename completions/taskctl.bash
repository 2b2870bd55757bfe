# Completions for taskctl. Source this file from ~/.bashrc.
_taskctl() {
    local line=${COMP_LINE:0:COMP_POINT} value description
    # Bash breaks words at : @ and =, and replaces only the last piece.
    local word=${line##* }
    local kept=${word%"$2"}
    COMPREPLY=()
    while IFS=$'\t' read -r value description; do
        [[ $word == --*=* ]] && value=${word%%=*}=$value
        [[ -n $value && $value == "$word"* ]] && COMPREPLY+=("${value#"$kept"}")
    done < <(env _TASKCTL_COMPLETE=complete_fish _TYPER_COMPLETE_FISH_ACTION=get-args _TYPER_COMPLETE_ARGS="$line" taskctl 2>/dev/null)
    return 0
}
complete -o default -F _taskctl taskctl
