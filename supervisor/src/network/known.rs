//! The hosts that need no question: the client's API, the project's remotes, and the user's package registries.
//!
//! Only the user's own files and variables count. The command could write a project's `.npmrc`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use sysknife_base::wildcard;

use super::address::{Address, Destination};
use crate::clients::Client;
use crate::environment::users_path;
use crate::git::Repository;

/// Where package managers go if nothing tells them otherwise.
const PUBLIC_REGISTRIES: &str = "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com pypi.org files.pythonhosted.org crates.io \
    index.crates.io static.crates.io static.rust-lang.org proxy.golang.org sum.golang.org rubygems.org index.rubygems.org \
    repo.maven.apache.org repo1.maven.org plugins.gradle.org services.gradle.org api.nuget.org repo.packagist.org";
const REGISTRY_VARIABLES: &str = "*REGISTRY* *INDEX_URL UV_*INDEX PIP_FIND_LINKS CARGO_REGISTRIES_*_INDEX GOPROXY RUSTUP_DIST_SERVER";
const FILE_VARIABLES: &str = "NPM_CONFIG_USERCONFIG npm_config_userconfig NPM_CONFIG_GLOBALCONFIG PIP_CONFIG_FILE UV_CONFIG_FILE";
const SETTINGS: &str = ".npmrc .yarnrc .yarnrc.yml .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .config/go/env .gemrc .condarc \
    .cargo/config.toml .cargo/config /etc/npmrc /etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml";

/// Why a host is known.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The agent cannot work without it, and it sees all that the agent does anyway.
    Api,
    /// The project's own remote, or a registry.
    Supplier,
    Granted,
}

pub struct Known {
    pub destination: Destination,
    pub role: Role,
    /// The user has set this very address, so it may well be on a local network.
    pub is_configured: bool,
}

pub fn all(
    home: &Path,
    client: Option<&Client>,
    repository: &Repository,
    is_writable: impl Fn(&Path) -> bool,
) -> Vec<Known> {
    let usual = |host, role| Known {
        destination: Destination::web(host),
        role,
        is_configured: false,
    };
    let configured = |address, role| Known {
        destination: Destination::exactly(address),
        role,
        is_configured: true,
    };
    let mut known = Vec::new();
    if let Some(client) = client {
        let is_for_api = |name: &str| {
            name.ends_with("_URL")
                && client
                    .variables
                    .iter()
                    .any(|pattern| wildcard::matches(pattern, name))
        };
        let mut urls = variables(is_for_api);
        urls.extend(client.settings_named("base_url", home));
        urls.extend(client.settings_named("baseurl", home));
        known.extend(
            urls.iter()
                .filter_map(|url| Address::of_http(url))
                .map(|address| configured(address, Role::Api)),
        );
        known.extend(client.hosts.iter().map(|host| usual(host, Role::Api)));
    }

    let is_for_registry = |name: &str| {
        REGISTRY_VARIABLES
            .split_ascii_whitespace()
            .any(|pattern| wildcard::matches_any_case(pattern, name))
    };
    let mut texts = variables(is_for_registry);
    let files = settings_files(home)
        .into_iter()
        .filter(|file| file.exists() && !is_writable(file));
    texts.extend(files.filter_map(|file| fs::read_to_string(file).ok()));
    let registries = texts.iter().flat_map(|text| addresses_in(text));
    let remotes = repository
        .remotes
        .iter()
        .filter_map(|remote| Address::of_http(remote));
    known.extend(
        registries
            .chain(remotes)
            .map(|address| configured(address, Role::Supplier)),
    );
    known.extend(
        PUBLIC_REGISTRIES
            .split_ascii_whitespace()
            .map(|host| usual(host, Role::Supplier)),
    );
    known
}

fn variables(is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let wanted = env::vars_os().filter(|(name, _)| is_wanted(&name.to_string_lossy()));
    wanted
        .filter_map(|(_, value)| value.into_string().ok())
        .collect()
}

fn settings_files(home: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = SETTINGS
        .split_ascii_whitespace()
        .map(|name| home.join(name))
        .collect();
    files.extend(
        FILE_VARIABLES
            .split_ascii_whitespace()
            .filter_map(env::var_os)
            .map(PathBuf::from),
    );
    files.extend(env::var_os("CARGO_HOME").map(|cargo| Path::new(&cargo).join("config.toml")));
    // npm's global file is beside the folder of `node`.
    let node = env::split_paths(&users_path()).find(|folder| folder.join("node").exists());
    files.extend(node.map(|folder| folder.with_file_name("etc/npmrc")));
    files
}

/// Of each URL in a package manager's settings, apart from comments, proxies and a package's own page.
fn addresses_in(settings: &str) -> Vec<Address> {
    let mut addresses = Vec::new();
    for line in settings
        .lines()
        .map(str::trim_start)
        .filter(|line| !line.starts_with(['#', ';']))
    {
        let name = line
            .split("http")
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        if line
            .to_ascii_lowercase()
            .split(['=', ' '])
            .next()
            .is_some_and(|name| name.ends_with("proxy") && name != "goproxy")
            || name.contains("author")
        {
            continue;
        }
        for word in line.split([' ', '\t', '"', '\'', ',', '|', '=', '+']) {
            addresses.extend(Address::of_http(word));
        }
    }
    addresses
}
