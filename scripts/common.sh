# shellcheck shell=bash
# Set-up that the scripts share. It asks for a password only at a terminal, and otherwise never prompts.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# What scripts/try builds. The polkit helper is left out, so this needs no headers.
# shellcheck disable=SC2034
tour_packages=(-p sysknife -p sysknifed)
# shellcheck disable=SC2034
usual_models=(sentence-transformers/all-MiniLM-L6-v2 dslim/bert-base-NER distilbert/distilbert-base-uncased-finetuned-sst-2-english)

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

can_be_root() {
    [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null || { [ -t 0 ] && command -v sudo >/dev/null && sudo -v; }
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

# Installs those of the named Debian packages that are missing. Returns 1 if it cannot.
have_packages() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    command -v apt-get >/dev/null && can_be_root || return 1
    # Stages that run side by side take turns, since apt waits for only one of its own locks.
    local apt=(flock --close /var/lib/apt env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    # One unreachable repository fails the refresh, though the others may well have what is needed.
    as_root "${apt[@]}" update </dev/null >&2 || true
    as_root "${apt[@]}" install --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" </dev/null >/dev/null
}

need_packages() {
    have_packages "$@" || fail "cannot install $*" "run this as root or with sudo: apt-get install $*"
}

rust_is_new_enough() {
    local needed found
    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(cargo --version 2>/dev/null | cut -d' ' -f2)
    [ -n "$found" ] && printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet
}

# Uses the Rust that is there if it is new enough. Otherwise installs one for this user, leaving shell profiles alone.
need_rust() {
    command -v cc >/dev/null || need_packages gcc libc6-dev
    rust_is_new_enough && return
    export PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    rust_is_new_enough && return

    echo "Installing Rust for $(id -un), with rustup" >&2
    if ! command -v rustup >/dev/null; then
        command -v curl >/dev/null || need_packages curl ca-certificates
        curl --proto '=https' --silent --show-error --fail https://sh.rustup.rs |
            RUSTUP_INIT_SKIP_PATH_CHECK=yes sh -s -- -y --quiet --no-modify-path --default-toolchain none >&2 || true
    fi
    rustup toolchain install stable --profile minimal --component clippy,rustfmt --no-self-update </dev/null >&2 || true
    export RUSTUP_TOOLCHAIN=stable
    rust_is_new_enough || fail "cannot install Rust" "install the version that Cargo.toml names, or a later one: https://rustup.rs"
}

need_polkit_headers() {
    pkg-config --exists polkit-gobject-1 2>/dev/null || have_packages pkg-config libpolkit-gobject-1-dev
}

# Puts cargo-deny on the PATH. Debian has none, and compiling it takes minutes, so conda-forge's comes first.
have_cargo_deny() {
    local version=0.19 folder installer
    folder=$(realpath -m "${CARGO_TARGET_DIR:-target}/cargo-deny-$version")
    PATH=$folder/bin:$PATH
    ! command -v cargo-deny >/dev/null || return 0
    for installer in micromamba mamba conda; do
        command -v $installer >/dev/null || continue
        $installer create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
            cargo-deny=$version >&2 && return
    done
    # In a folder of its own, so as not to wait for the project's build.
    env -u CARGO_TARGET_DIR cargo install --quiet --locked --debug --root "$folder" "cargo-deny@~$version"
}

# pull_models SYSKNIFE NAME...
pull_models() {
    local name
    for name in "${@:2}"; do HF_HUB_CACHE=${CARGO_TARGET_DIR:-target}/models "$1" models pull "$name" >/dev/null || return; done
}

# Prints why no test host can boot here, or nothing if one can.
why_no_test_host() {
    if ! can_be_root; then
        echo "test hosts need root, or sudo"
    elif ! have_packages mmdebstrap debian-archive-keyring systemd-container apt-utils python3-pip procps; then
        echo "mmdebstrap and systemd-container cannot be installed"
    elif ! as_root unshare --mount --pid --net --fork true 2>/dev/null; then
        echo "this machine allows no namespaces"
    elif ! as_root vm-tests/build-host >/dev/null; then
        echo "vm-tests/build-host failed"
    elif ! as_root timeout 120 vm-tests/boot-host "$(as_root vm-tests/build-host)" --check </dev/null >/dev/null; then
        echo "systemd-nspawn cannot boot a host here"
    fi
}

# Prints why the real MCP servers cannot run here, or nothing if they can.
why_no_mcp_servers() {
    if ! { command -v git >/dev/null || have_packages git; }; then
        echo "git cannot be installed"
    elif ! { command -v npm >/dev/null || have_packages nodejs npm; }; then
        echo "Node.js and npm cannot be installed"
    elif ! { python3 -m pip --version >/dev/null 2>&1 || have_packages python3-pip; }; then
        echo "pip cannot be installed"
    elif ! node --eval 'process.exit(parseInt(process.versions.node) < 18 ? 1 : 0)'; then
        echo "Node.js is older than 18"
    elif ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "Python is older than 3.11"
    elif ! vm-tests/build-servers >/dev/null; then
        echo "vm-tests/build-servers failed"
    fi
}

# Prints why the dashboard's page cannot be checked here, or nothing if it can.
why_no_browser() {
    if ! { command -v npm >/dev/null || have_packages nodejs npm; }; then
        echo "Node.js and npm cannot be installed"
    elif ! node --eval 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)'; then
        echo "Node.js is older than 20"
    elif ! (cd dashboard && npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error >&2); then
        echo "npm install failed in dashboard/"
    elif ! { [ -n "${CHROMIUM:-}" ] || command -v chromium chromium-browser google-chrome >/dev/null || have_packages chromium; }; then
        echo "Chromium cannot be installed"
    fi
}

# Runs cargo as this user, and the test or benchmark programs that it builds as root.
cargo_as_root() {
    if [ "$(id -u)" = 0 ]; then
        cargo "$@"
    else
        cargo --config 'target."cfg(all())".runner = "sudo -n"' "$@"
    fi
}
