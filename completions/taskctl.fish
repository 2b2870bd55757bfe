# Completions for taskctl. Put this file in ~/.config/fish/completions/.
function __taskctl_offers
    set -l line (commandline -cp | string collect)
    set -l option (commandline -ct | string match -r -- '^--[^=]+=')
    set -l offers (env _TASKCTL_COMPLETE=complete_fish _TYPER_COMPLETE_FISH_ACTION=get-args _TYPER_COMPLETE_ARGS="$line" taskctl 2>/dev/null | string match -v '')
    if set -q offers[1]
        printf '%s\n' "$option"$offers
    else
        __fish_complete_path (commandline -ct)
    end
end
complete --command taskctl --no-files --arguments '(__taskctl_offers)'
