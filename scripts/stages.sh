# shellcheck shell=bash
# Runs a script's stages, some beside each other, and ends with how long each took and which failed.

# Files, because a stage that runs beside another cannot set this shell's variables.
notes=$(mktemp -d)
touch "$notes"/{begun,passed,durations,skipped}
running=()

clock() {
    printf '%3d:%02d' $(($1 / 60)) $(($1 % 60))
}

# stage TITLE COMMAND...: never call it in a condition, where a failure inside COMMAND would pass unnoticed.
stage() {
    local title=$1 start=$SECONDS
    shift
    echo "== $title"
    echo "$title" >>"$notes/begun"
    "$@"
    echo "$title" >>"$notes/passed"
    echo "$(clock $((SECONDS - start)))  ${indent:-}$title" | tee -a "$notes/durations"
}

# A stage in the background, whose output comes in one piece at its end. `settle` must follow.
beside() {
    local log=$notes/${#running[@]}.log
    {
        # A background job would otherwise ignore Ctrl-C.
        trap - INT
        trap 'cat "$log"' EXIT
        (indent="beside: " stage "$@") </dev/null >"$log" 2>&1
    } &
    running+=($!)
}

# Waits for the stages in the background, and fails if one did.
settle() {
    local job
    for job in "${running[@]}"; do wait "$job"; done
    running=()
}

# Names what cannot run here, and why.
skip() {
    echo "SKIPPED $1" >>"$notes/skipped"
}

has_skipped() {
    [ -s "$notes/skipped" ]
}

summarize() {
    # Ending them could leave a package half installed.
    [ -z "$(jobs -rp)" ] || echo "Waiting for the stages in the background"
    wait
    echo "== Durations"
    cat "$notes/durations"
    echo "$(clock $SECONDS)  in all"
    cat "$notes/skipped"
    grep -vxFf "$notes/passed" "$notes/begun" | sed 's/^/FAILED /' || true
    rm -r "$notes"
}
trap summarize EXIT
