//! Ordinary work, with no grant at all.

use super::Desk;
use crate::prelude::*;

#[test]
fn git_commits_rebases_and_works_in_worktrees() {
    let desk = Desk::at_work();
    desk.inside(
        "git switch -qc topic; echo a >a; git add -A; git commit -qm a; git switch -q main; echo b >b; git add -A; git commit -qm b
        git rebase -q main topic; git stash -q; git gc -q; git worktree add -q .trees/one main; git -C .trees/one commit -qm c --allow-empty",
    )
    .succeeded();
    desk.outside("git worktree add -qb two ~/two; git worktree add -qb three ~/three")
        .succeeded();

    let in_worktree = desk.outside(
        "cd ~/two; sysknife run -- sh -ec 'git commit -qm d --allow-empty; git worktree prune || true; ! ls ~/app/src; ! touch ~/app/.git/hooks/x'",
    );

    assert_omits(&in_worktree.stderr, "undid");
    in_worktree.succeeded();
    assert_eq!(desk.outside("git log --format=%s two; git -C ~/three status -s; git -C .trees/one log -1 --format=%s").succeeded(), "d\na\nb\nstart\nc\n");
}

#[test]
fn a_dot_git_file_that_names_another_repository_opens_nothing() {
    let desk = Desk::at_work();
    desk.write(
        "unpacked/.git",
        &format!("gitdir: {}\n", desk.path("app/.git")),
    );

    desk.outside("cd ~/unpacked; sysknife run -- test ! -e ~/app/.git")
        .succeeded();
}

#[test]
fn npm_installs_from_the_users_own_registry() {
    let desk = Desk::new();
    let forge = desk.forge("");
    let site = format!("http://localhost:{}", forge.first_line);
    desk.write(
        "site/package/package.json",
        r#"{"name": "greet", "version": "1.0.0"}"#,
    );
    desk.write("site/package/index.js", "console.log('hello')");
    desk.outside("cd ~/site; tar czf greet.tgz package")
        .succeeded();
    let version = json!({"name": "greet", "version": "1.0.0", "dist": {"tarball": format!("{site}/greet.tgz")}});
    desk.write(
        "site/greet",
        &json!({"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).to_string(),
    );
    desk.write(
        ".npmrc",
        &format!("registry={site}/\nupdate-notifier=false\n"),
    );
    desk.write("app/package.json", "{}");

    let shown = desk.inside("npm install --silent --no-audit greet; node -e 'require(\"greet\")'; npm config set fund false");

    assert_eq!(shown.succeeded(), "hello\n");
}

#[test]
fn pip_and_uv_install_from_the_users_own_index() {
    let desk = Desk::new();
    let forge = desk.forge("");
    let index = format!("http://127.0.0.1:{}/simple", forge.first_line);
    desk.write("wheel/greet.py", "print('hello')");
    desk.write(
        "wheel/greet-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
    );
    desk.write(
        "wheel/greet-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    desk.write("wheel/greet-1.dist-info/RECORD", "");
    desk.outside("mkdir -p ~/site/simple/greet; cd ~/wheel; python3 -m zipfile -c ~/site/simple/greet/greet-1-py3-none-any.whl *").succeeded();
    desk.write(
        ".config/pip/pip.conf",
        &format!("[global]\nindex-url = {index}\ndisable-pip-version-check = true\n"),
    );
    desk.write(
        ".config/uv/uv.toml",
        &format!("[[index]]\nurl = \"{index}\"\ndefault = true\n"),
    );
    let uv = programs().join("../python/bin/uv");
    fs::copy(&uv, desk.path("app/uv")).expect("scripts/test installs uv there");

    let shown = desk.inside(
        "python3 -m pip install -q --target lib greet; PYTHONPATH=lib python3 -m greet
        ./uv venv -q; ./uv pip install -q greet; .venv/bin/python -m greet",
    );

    assert_eq!(shown.succeeded(), "hello\nhello\n");
}

#[test]
fn cargo_builds_with_a_crate_from_the_users_own_registry() {
    let desk = Desk::new();
    let forge = desk.forge("");
    let site = format!("http://127.0.0.1:{}", forge.first_line);
    let manifest =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    desk.write("site/greet-1.0.0/Cargo.toml", &manifest("greet"));
    desk.write(
        "site/greet-1.0.0/src/lib.rs",
        "pub const WORD: &str = \"hello\";",
    );
    let digest = desk
        .outside("cd ~/site; tar czf greet.crate greet-1.0.0; sha256sum greet.crate | head -c 64")
        .succeeded();
    desk.write(
        "site/config.json",
        &json!({"dl": format!("{site}/{{crate}}.crate")}).to_string(),
    );
    desk.write(
        "site/gr/ee/greet",
        &json!({"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest})
            .to_string(),
    );
    desk.write(".cargo/config.toml", &format!("[source.crates-io]\nreplace-with = 'ours'\n[source.ours]\nregistry = 'sparse+{site}/'\n"));
    desk.write(
        "app/Cargo.toml",
        &(manifest("app") + "[dependencies]\ngreet = '1'\n"),
    );
    desk.write(
        "app/src/main.rs",
        "fn main() { println!(\"{}\", greet::WORD) }",
    );

    assert_eq!(desk.inside("cargo run -q").succeeded(), "hello\n");
    drop(forge);
    desk.inside("rm -r target; cargo build -q --offline")
        .succeeded();
}

#[test]
fn its_own_sockets_servers_and_sandboxes_work() {
    let desk = Desk::new();
    desk.write(
        "app/suite.py",
        "import multiprocessing, os, socket
for family, address in [(socket.AF_UNIX, '/tmp/s'), (socket.AF_UNIX, 's'), (socket.AF_UNIX, '\\0s'), (socket.AF_INET, ('localhost', 0))]:
    if address == 's' and os.path.exists('s'):
        os.unlink('s')
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    socket.socket(family).connect(server.getsockname())
multiprocessing.Lock()
os.openpty()",
    );

    // The second run finds the socket that the first has left behind.
    for _ in 0..2 {
        desk.inside("python3 suite.py; unshare --user --pid --fork --net true")
            .succeeded();
    }
}

#[test]
fn headless_chromium_shows_a_page_of_a_server_inside() {
    let desk = Desk::new();
    desk.write("app/index.html", "<script>document.write(6 * 7)</script>");
    let browser = std::env::var("CHROMIUM").unwrap_or("chromium".into());
    // It refuses to start as root with its own sandbox.
    let own_sandbox = if nix::unistd::geteuid().is_root() {
        "--no-sandbox"
    } else {
        ""
    };

    let shown = desk.inside(&format!(
        "python3 -m http.server 8000 2>/dev/null >&2 & until curl -so /dev/null localhost:8000; do sleep 0.1; done
        {browser} --headless {own_sandbox} --disable-gpu --disable-background-networking --no-first-run --dump-dom http://localhost:8000"
    ));

    assert_mentions(shown.succeeded(), "<body>42");
}
