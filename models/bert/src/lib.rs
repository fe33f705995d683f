//! BERT, DistilBERT, RoBERTa and DeBERTa-v3 on a CPU, from the files that `transformers` saves. It opens nothing.
//!
//! Start at [`Embedder`], [`Classifier`] or [`Tagger`], each of which loads from [`Files`].
//! The tokens of several texts go through each matrix together, with no padding.

mod attention;
mod config;
mod encoder;
mod heads;
mod tokens;
mod weights;

pub use self::heads::{Classifier, Embedder, Tag, Tagger};

/// An error reads on from "MODEL cannot be used:".
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Gives one of a model's files by name, or None if it has no such file.
pub type Files<'a> = &'a dyn Fn(&str) -> Result<Option<Vec<u8>>>;

fn json<T: serde::de::DeserializeOwned>(files: Files, name: &str) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| {
        serde_json::from_slice(&bytes).map_err(|error| format!("{name}: {error}").into())
    };
    files(name)?.map(parse).transpose()
}
