//! Finds the cache, the hub and the token where huggingface_hub does.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use super::hub::Hub;

const TIMEOUT: Duration = Duration::from_secs(60);

pub fn store(home: &Path, variable: impl Fn(&str) -> Option<String>) -> Store {
    let first = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| variable(name).filter(|value| !value.trim().is_empty()))
    };
    let path = |names: &[&str]| {
        first(names).map(PathBuf::from).map(|path| {
            path.strip_prefix("~")
                .map_or(path.clone(), |rest| home.join(rest))
        })
    };
    let caches = path(&["XDG_CACHE_HOME"]).unwrap_or_else(|| home.join(".cache"));
    let hf_home = path(&["HF_HOME"]).unwrap_or_else(|| caches.join("huggingface"));
    let token_file = path(&["HF_TOKEN_PATH"]).unwrap_or_else(|| hf_home.join("token"));
    let token = first(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"])
        .or_else(|| fs::read_to_string(token_file).ok());
    let endpoint = first(&["HF_ENDPOINT"]).unwrap_or_else(|| "https://huggingface.co".into());
    let is_true =
        |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
    Store {
        cache: path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"])
            .unwrap_or_else(|| hf_home.join("hub")),
        hub: Hub {
            endpoint: endpoint.trim().trim_end_matches('/').into(),
            token: token
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty()),
            is_offline: first(&["HF_HUB_OFFLINE"]).is_some_and(is_true),
            proxy: ureq::Proxy::try_from_env(),
            timeout: TIMEOUT,
        },
    }
}
