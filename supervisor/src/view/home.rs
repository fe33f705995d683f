//! The home folder. It is read-only and empty, apart from toolchains, caches and tools' settings.

use std::path::Path;
use std::{env, fs, io};

use sysknife_sandbox::confine::Place;

use super::View;
use crate::environment::{holds_secret, is_named_like_a_secret};
use crate::layer;
use crate::network::without_login;

/// Git cannot change `~/.gitconfig`, since its lock would go beside that. So `git config --global` changes this.
pub const GIT_SETTINGS: &str = ".config/gitconfig";

/// Tools write their caches and settings to these. Each starts empty.
const OWN_FOLDERS: &str = ".cache .config .local .pki .ipython .jupyter .matplotlib .node-gyp .ivy2 .sbt .nuget .dotnet .conda .mix .hex";
/// These are shown if the user has them, and otherwise start empty.
const TOOL_FOLDERS: &str = ".cargo .rustup .npm .yarn .bun .deno .gem .bundle .gradle .m2 go";
/// These are shown if the user has them.
const TOOLCHAINS: &str = ".nvm .volta .fnm .asdf .pyenv .rbenv .rvm .nodenv .goenv .sdkman .ghcup .opam .elan .pixi .juliaup .npm-global \
    miniconda3 anaconda3 miniforge3 .local/bin .local/lib .local/pipx .local/share/uv .local/share/pipx .local/share/pnpm \
    .local/share/mise .local/share/fnm .local/share/gem .local/share/claude .config/nvm .config/mise .cache/pip .cache/uv \
    .cache/go-build .cache/node .cache/ms-playwright .cache/puppeteer .cache/pre-commit";
/// Each moves a toolchain.
const TOOLCHAIN_VARIABLES: &str =
    "CARGO_HOME RUSTUP_HOME GOPATH GOMODCACHE NVM_DIR PYENV_ROOT GRADLE_USER_HOME PNPM_HOME";
/// In any of those folders.
const CREDENTIALS: &str =
    "credentials credentials.toml gradle.properties settings.xml settings-security.xml _logs";
/// Copied without their secrets. The copy can be changed.
const SETTINGS: &str = ".npmrc .yarnrc .yarnrc.yml .gemrc .condarc .tool-versions .editorconfig .pip/pip.conf .config/pip/pip.conf \
    .config/uv/uv.toml .config/go/env .config/git/ignore .config/git/attributes .cargo/config.toml .cargo/config .bundle/config";

impl View<'_> {
    pub(super) fn add_home(&mut self) -> io::Result<()> {
        let home = self.home.clone();
        let layer = self.wishes.layer;
        self.put(&home, Place::Empty);
        if self.wishes.grants.home != home {
            self.put(&self.wishes.grants.home, Place::Link(home.clone()));
        }
        for name in OWN_FOLDERS
            .split_ascii_whitespace()
            .chain(TOOL_FOLDERS.split_ascii_whitespace())
        {
            let folder = home.join(name);
            self.put(&folder, Place::Own(layer.own(&folder)));
        }
        let usual = TOOL_FOLDERS
            .split_ascii_whitespace()
            .chain(TOOLCHAINS.split_ascii_whitespace());
        let moved = TOOLCHAIN_VARIABLES
            .split_ascii_whitespace()
            .filter_map(env::var_os);
        for folder in usual
            .map(|name| home.join(name))
            .chain(moved.map(Into::into))
        {
            self.add_toolchain(&folder);
        }

        for name in SETTINGS.split_ascii_whitespace() {
            self.add_settings(&home.join(name))?;
        }
        if let Some(cargo) = env::var_os("CARGO_HOME") {
            self.add_settings(&Path::new(&cargo).join("config.toml"))?;
        }
        let repository = self.wishes.repository;
        self.put(
            &home.join(".gitconfig"),
            Place::Text(repository.settings_inside()),
        );
        for file in repository.files_named_by_settings() {
            self.show(&file, |_| Place::Readable);
        }
        let own_git_settings = layer.own(&home.join(".config")).join("gitconfig");
        if own_git_settings.symlink_metadata().is_err() {
            layer::replace(&own_git_settings, b"[include]\n\tpath = ~/.gitconfig\n")?;
        }
        Ok(())
    }

    fn add_toolchain(&mut self, folder: &Path) {
        let layer = self.wishes.layer;
        let is_apart = |real: &Path| {
            !self.home.starts_with(real) && !self.wishes.grants.project.starts_with(real)
        };
        if !folder.is_dir() || !folder.canonicalize().is_ok_and(|real| is_apart(&real)) {
            return;
        }
        if let Some(real) = self.show(folder, |real| Place::Layered(layer.over(real))) {
            self.layout.hidden.extend(
                CREDENTIALS
                    .split_ascii_whitespace()
                    .map(|name| real.join(name)),
            );
        }
    }

    /// The copy is made anew whenever the user's own file has changed.
    fn add_settings(&mut self, file: &Path) -> io::Result<()> {
        let text = fs::read_to_string(file).ok();
        // `npm config set` needs its file, which it could not create.
        if text.is_none() && !file.ends_with(".npmrc") {
            return Ok(());
        }
        let public = without_secrets(&text.unwrap_or_default());
        let folder = self.wishes.layer.own(file);
        if fs::read_to_string(folder.join("original")).ok().as_ref() != Some(&public) {
            layer::replace(&folder.join("copy"), public.as_bytes())?;
            layer::replace(&folder.join("original"), public.as_bytes())?;
        }
        // In a toolchain's folder, the user's own file is seen, and so that is the one to cover.
        let real_folder = file
            .parent()
            .and_then(|folder| folder.canonicalize().ok())
            .filter(|folder| self.is_visible(folder));
        let place = match (real_folder, file.file_name()) {
            (Some(folder), Some(name)) => folder.join(name),
            _ => file.into(),
        };
        self.put(&place, Place::Own(folder.join("copy")));
        Ok(())
    }
}

fn without_secrets(settings: &str) -> String {
    let mut public = String::new();
    for line in settings.lines().map(without_login) {
        let name = line
            .rsplit_once(['=', ':'])
            .map_or("", |_| line.split('=').next().unwrap_or_default());
        let name = name.split(": ").next().unwrap_or_default();
        // Bundler names a login after its host.
        let is_login =
            name.starts_with("BUNDLE_") && name.contains("__") && !name.contains("MIRROR");
        if !is_named_like_a_secret(name) && !is_login && !holds_secret(&line) {
            public.extend([&line, "\n"]);
        }
    }
    public
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_keep_their_registries_and_lose_their_logins() {
        let settings = "registry=https://ann:sesame@npm.example/\r\n//npm.example/:_authToken=abc\r\n_password = abc\r\n\
            [registries.ours]\nindex = \"sparse+https://crates.example/\"\ntoken = \"abc\"\nnpmAuthToken: abc\n";
        assert_eq!(
            without_secrets(settings),
            "registry=https://npm.example/\n[registries.ours]\nindex = \"sparse+https://crates.example/\"\n"
        );
    }
}
