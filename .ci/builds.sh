# shellcheck shell=bash
# How .ci/release and .ci/crates build. With the same settings and one target folder, each uses the
# dependencies that the other has compiled.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

# Reads a workspace's Cargo.toml, and prints flags for Cargo, one a line. They undo the optimisation
# that the file asks for on behalf of the tests.
unoptimised_flags() {
    echo "--target-dir=$target"
    echo "--config=profile.dev.debug=false"
    sed -n 's/\(.*\)\.opt-level = .*/--config=profile.dev.package.\1.opt-level=0/p'
}

# install_commit COMMIT ROOT [CARGO_FLAG...]: installs that commit's worker as ROOT/bin/worker.
install_commit() {
    local commit wrapper
    commit=$(git rev-parse "$1")
    # Cargo would take another commit's crates for this one's, if their versions are the same. It
    # keeps apart what different wrappers compile, so each commit gets one that does nothing.
    wrapper=$target/wrappers/$commit
    mkdir -p "$target/wrappers"
    printf '#!/bin/sh\nexec "$@"\n' >"$wrapper"
    chmod +x "$wrapper"
    RUSTC_WORKSPACE_WRAPPER=$wrapper cargo install --locked --force \
        --git "file://$PWD" --rev "$commit" scoring-worker --root "$2" "${@:3}"
}
