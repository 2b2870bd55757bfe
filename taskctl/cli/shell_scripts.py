"""Completion scripts. Each asks taskctl once for lines of `value<TAB>description`, and evaluates none of them."""

# Typer's plainest answer is the one that it gives to fish, so all three shells ask for that.
_ASK = "env _TASKCTL_COMPLETE=complete_fish _TYPER_COMPLETE_FISH_ACTION=get-args _TYPER_COMPLETE_ARGS"

_BASH = r"""# Completions for taskctl. Source this file from ~/.bashrc.
_taskctl() {
    local line=${COMP_LINE:0:COMP_POINT} value description
    # Bash breaks words at : @ and =, and replaces only the last piece.
    local word=${line##* }
    local kept=${word%"$2"}
    COMPREPLY=()
    while IFS=$'\t' read -r value description; do
        [[ $word == --*=* ]] && value=${word%%=*}=$value
        [[ -n $value && $value == "$word"* ]] && COMPREPLY+=("${value#"$kept"}")
    done < <(ASK="$line" taskctl 2>/dev/null)
    return 0
}
complete -o default -F _taskctl taskctl"""

_ZSH = r"""#compdef taskctl
# Put this file on $fpath as _taskctl, or source it after compinit.
_taskctl() {
    local line tab=$'\t'
    local -a offers
    for line in ${(f)"$(ASK="${words[1,CURRENT]}" taskctl 2>/dev/null)"}; do
        offers+=("${${line//:/\\:}/$tab/:}")
    done
    compset -P '--[^=]#='
    if (( $#offers )); then
        _describe taskctl offers
    else
        _files
    fi
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _taskctl "$@"
else
    compdef _taskctl taskctl
fi"""

_FISH = r"""# Completions for taskctl. Put this file in ~/.config/fish/completions/.
function __taskctl_offers
    set -l line (commandline -cp | string collect)
    set -l option (commandline -ct | string match -r -- '^--[^=]+=')
    set -l offers (ASK="$line" taskctl 2>/dev/null | string match -v '')
    if set -q offers[1]
        printf '%s\n' "$option"$offers
    else
        __fish_complete_path (commandline -ct)
    end
end
complete --command taskctl --no-files --arguments '(__taskctl_offers)'"""

SCRIPTS = {shell: script.replace("ASK", _ASK) for shell, script in (("bash", _BASH), ("zsh", _ZSH), ("fish", _FISH))}
