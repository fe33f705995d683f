//! A model's tokenizer.

use serde::Deserialize;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{Tokenizer, TruncationParams};

use crate::{Files, Result};

const MIN_POSITIONS: usize = 8;

#[derive(Default, Deserialize)]
struct Casing {
    do_lower_case: Option<bool>,
    strip_accents: Option<bool>,
}

pub fn load(files: Files, max_tokens: usize) -> Result<Tokenizer> {
    if max_tokens < MIN_POSITIONS {
        Err("it has too few positions to read a sentence")?;
    }
    let mut tokenizer = match files("tokenizer.json")? {
        Some(file) => {
            Tokenizer::from_bytes(file).map_err(|error| format!("tokenizer.json: {error}"))?
        }
        None => of_vocabulary(files)?,
    };
    // A text that spells out `[SEP]` must not end there for the model.
    tokenizer.set_encode_special_tokens(true);
    let truncation = TruncationParams {
        max_length: max_tokens,
        ..TruncationParams::default()
    };
    tokenizer
        .with_padding(None)
        .with_truncation(Some(truncation))?;
    Ok(tokenizer)
}

fn of_vocabulary(files: Files) -> Result<Tokenizer> {
    let words = WordPiece::read_bytes(
        &files("vocab.txt")?.ok_or("it has neither tokenizer.json nor vocab.txt")?,
    )?;
    let special = |token: &str| {
        words
            .get(token)
            .map(|id| (token.into(), *id))
            .ok_or(format!("vocab.txt has no {token}"))
    };
    let ends = BertProcessing::new(special("[SEP]")?, special("[CLS]")?);
    let Casing {
        do_lower_case,
        strip_accents,
    } = crate::json(files, "tokenizer_config.json")?.unwrap_or_default();
    let mut tokenizer = Tokenizer::new(WordPiece::builder().vocab(words).build()?);
    tokenizer.with_normalizer(Some(BertNormalizer::new(
        true,
        true,
        strip_accents,
        do_lower_case.unwrap_or(true),
    )))?;
    tokenizer
        .with_pre_tokenizer(Some(BertPreTokenizer))
        .with_post_processor(Some(ends));
    Ok(tokenizer)
}
