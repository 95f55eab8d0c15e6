# shellcheck shell=bash
# Runs one command beside the script that sources this, to use a core that would be idle.

background=

# in_background LOG COMMAND...
in_background() {
    background_log=$1
    # In a process group of its own, so that it can be stopped with all that it has started.
    setsid "${@:2}" >"$background_log" 2>&1 &
    background=$!
}

# Waits for the command, prints its output, and fails if it failed.
finish_background() {
    local code=0
    wait "$background" || code=$?
    background=
    cat "$background_log"
    return "$code"
}

stop_background() {
    [ -n "$background" ] || return 0
    kill -- "-$background" 2>/dev/null || true
    wait "$background" || true
    background=
}
