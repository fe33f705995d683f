//! Which of a model's files are taken. None of them can hold code.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use sysknife_base::{Refusal, Result};

use super::{if_present, shown, unreadable};

pub const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const TOKENIZERS: [&str; 2] = ["tokenizer.json", "vocab.txt"];
const OPTIONAL: [&str; 4] = [
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
];
pub const MAX_FILE_BYTES: u64 = 4 << 30;
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// The files that `find` knows of. The weights come last, so that whatever else fails does so early.
pub fn choose<T>(
    model: &str,
    find: impl Fn(&str) -> Result<Option<T>>,
) -> Result<Vec<(&'static str, T)>> {
    let lacks = |what: &str| {
        let hint = "choose a BERT model that has config.json, model.safetensors, and tokenizer.json or vocab.txt";
        Refusal::invalid(format!("{model} has {what}"), hint)
    };
    let present = |files: &[&'static str]| -> Result<Vec<_>> {
        let mut present = Vec::new();
        for &file in files {
            if let Some(found) = find(file)? {
                present.push((file, found));
            }
        }
        Ok(present)
    };
    let config = find(CONFIG)?.ok_or_else(|| lacks("no config.json"))?;
    let Some(weights) = find(WEIGHTS)? else {
        return Err(if find("model.safetensors.index.json")?.is_some() {
            lacks("its weights in several files, which sysknife does not read")
        } else if find("pytorch_model.bin")?.is_some() {
            lacks(
                "only pickled weights (pytorch_model.bin), which can run code when they are loaded",
            )
        } else {
            lacks("no model.safetensors")
        });
    };
    let mut files = present(&TOKENIZERS)?;
    if files.is_empty() {
        return Err(lacks("neither tokenizer.json nor vocab.txt"));
    }
    files.extend(present(&OPTIONAL)?);
    files.extend([(CONFIG, config), (WEIGHTS, weights)]);
    Ok(files)
}

pub fn within_limit(file: &str, bytes: u64) -> Result<u64> {
    if bytes > MAX_FILE_BYTES {
        return Err(Refusal::limit(
            format!("{file} is larger than the limit of 4 GiB"),
            "choose a smaller model",
        ));
    }
    Ok(bytes)
}

/// A broken link is an error, since a model without that file would quietly be another model.
pub fn size_in_folder(path: &Path) -> Result<Option<u64>> {
    if if_present(fs::symlink_metadata(path))
        .map_err(unreadable(path))?
        .is_none()
    {
        return Ok(None);
    }
    let (mut file, bytes) = open_regular(path).map_err(unreadable(path))?;
    let mut start = [0; LFS_POINTER.len()];
    if file.read_exact(&mut start).is_ok() && start == LFS_POINTER {
        let error = format!("{} is only a Git LFS pointer", shown(path));
        return Err(Refusal::invalid(
            error,
            "run `git lfs pull` in that folder first",
        ));
    }
    within_limit(&shown(path), bytes).map(Some)
}

/// With its size. Opening a pipe would wait for ever.
pub fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    match fs::metadata(path)? {
        found if found.is_file() => Ok((File::open(path)?, found.len())),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
