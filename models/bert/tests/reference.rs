//! Against the answers of `transformers` and `sentence-transformers`, which reference.py has written down.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sysknife_bert::{Classifier, Embedder, Result, Tagger};

/// For each probability, and each component of a vector of length 1.
const TOLERANCE: f32 = 2e-5;
const REFERENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference");

fn answers() -> Value {
    serde_json::from_str(include_str!("reference/answers.json")).unwrap()
}

fn texts(answers: &Value) -> Vec<&str> {
    answers["texts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|text| text.as_str().unwrap())
        .collect()
}

fn files(folder: PathBuf) -> impl Fn(&str) -> Result<Option<Vec<u8>>> {
    move |name| Ok(fs::read(folder.join(name)).ok())
}

fn tiny(family: &str) -> impl Fn(&str) -> Result<Option<Vec<u8>>> {
    files(Path::new(REFERENCE).join(family))
}

/// From where scripts/test pulls it to.
fn published(name: &str) -> impl Fn(&str) -> Result<Option<Vec<u8>>> {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("models");
    let folder = cache.join(format!("models--{}", name.replace('/', "--")));
    files(
        folder
            .join("snapshots")
            .join(fs::read_to_string(folder.join("refs/main")).expect("it has been pulled")),
    )
}

#[track_caller]
fn assert_close(name: &str, found: Vec<Vec<f32>>, expected: &Value) {
    let expected: Vec<Vec<f32>> = serde_json::from_value(expected.clone()).unwrap();
    let found = found.concat();
    let expected = expected.concat();
    assert_eq!(found.len(), expected.len(), "{name}");
    let errors: Vec<_> = found
        .iter()
        .zip(expected)
        .map(|(one, other)| (one - other).abs())
        .collect();
    println!(
        "{name} differs by at most {:e}",
        errors.iter().copied().fold(0.0, f32::max)
    );
    assert!(errors.iter().all(|error| *error < TOLERANCE), "{name}");
}

fn assert_classifies_alike(name: &str) {
    let answers = answers();
    let classifier = Classifier::load(&published(name)).unwrap();
    assert_close(
        name,
        classifier.classify(&texts(&answers)).unwrap(),
        &answers["published"][name],
    );
}

#[test]
fn each_family_and_each_kind_of_number_classifies_as_the_reference_does() {
    let answers = answers();
    for family in ["bert", "distilbert", "roberta", "deberta"] {
        let classifier = Classifier::load(&tiny(family)).unwrap();
        assert_close(
            family,
            classifier.classify(&texts(&answers)).unwrap(),
            &answers["tiny"][family],
        );
    }
}

#[test]
fn a_text_is_read_alike_alone_among_others_and_however_long_it_is() {
    let long = "ab ".repeat(5000);
    for family in ["roberta", "deberta"] {
        let classifier = Classifier::load(&tiny(family)).unwrap();
        let together = classifier
            .classify(&["", "one", &long, "two", "three"])
            .unwrap();
        assert_close(
            family,
            classifier.classify(&["two"]).unwrap(),
            &serde_json::json!([together[3]]),
        );
        assert!(classifier.classify(&[]).unwrap().is_empty());
    }
}

#[test]
fn a_model_that_would_be_misread_is_refused_with_the_cause() {
    for (family, old, new, cause) in [
        (
            "bert",
            r#""model_type": "bert""#,
            r#""model_type": "gpt2""#,
            "its type is \"gpt2\"",
        ),
        ("bert", r#""gelu""#, r#""swish""#, "hidden_act"),
        (
            "bert",
            r#""hidden_size": 8"#,
            r#""hidden_size": 16"#,
            "size",
        ),
        (
            "bert",
            r#""num_attention_heads": 2"#,
            r#""num_attention_heads": 0"#,
            "attention heads",
        ),
        (
            "bert",
            r#""num_hidden_layers": 2"#,
            r#""num_hidden_layers": 3"#,
            "layer.2",
        ),
        (
            "bert",
            "ForSequenceClassification",
            "ForTokenClassification",
            "labels words",
        ),
        ("bert", "[MASK]", "[MASK]\nextra", "more words"),
        (
            "deberta",
            r#""share_att_key": true"#,
            r#""share_att_key": false"#,
            "share_att_key",
        ),
    ] {
        let edit = |bytes: Vec<u8>| {
            String::from_utf8(bytes).map_or_else(
                |error| error.into_bytes(),
                |text| text.replace(old, new).into(),
            )
        };
        let error = Classifier::load(&|name| Ok(tiny(family)(name)?.map(edit)))
            .err()
            .expect(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
#[ignore = "it needs a download; scripts/test runs it"]
fn published_embeddings_match() {
    let answers = answers();
    let name = "sentence-transformers/all-MiniLM-L6-v2";
    let embedder = Embedder::load(&published(name)).unwrap();
    assert_close(
        name,
        embedder.embed(&texts(&answers)).unwrap(),
        &answers["embeddings"],
    );
}

#[test]
#[ignore = "it needs a download; scripts/test runs it"]
fn published_entities_match() {
    let answers = answers();
    let tagger = Tagger::load(&published("dslim/bert-base-NER")).unwrap();
    let texts = texts(&answers);
    let mut found = Vec::new();
    // As the reference groups words: B- starts an entity, and its score is their mean.
    for (text, tags) in texts.iter().zip(tagger.tag(&texts).unwrap()) {
        let label = |tag: &sysknife_bert::Tag| &*tagger.labels[tag.label];
        let continues = |one: &_, next: &_| {
            label(next)
                .strip_prefix("I-")
                .is_some_and(|kind| label(one).ends_with(kind))
        };
        for words in tags
            .chunk_by(continues)
            .filter(|group| label(&group[0]) != "O")
        {
            let score = words.iter().map(|tag| tag.probability).sum::<f32>() / words.len() as f32;
            let name = &text[words[0].bytes.start..words[words.len() - 1].bytes.end];
            found.push((name.to_owned(), label(&words[0])[2..].to_owned(), score));
        }
    }
    let expected: Vec<Vec<(String, String, f32)>> =
        serde_json::from_value(answers["entities"].clone()).unwrap();
    let expected = expected.concat();
    assert!(
        found
            .iter()
            .map(|entity| (&entity.0, &entity.1))
            .eq(expected.iter().map(|entity| (&entity.0, &entity.1))),
        "{found:?}"
    );
    let scores =
        |all: &[(String, String, f32)]| vec![all.iter().map(|entity| entity.2).collect::<Vec<_>>()];
    assert_close("entities", scores(&found), &scores(&expected).into());
}

#[test]
#[ignore = "it needs a download; scripts/test runs it"]
fn a_published_distilbert_matches() {
    assert_classifies_alike("distilbert/distilbert-base-uncased-finetuned-sst-2-english");
}

#[test]
#[ignore = "it needs two more downloads; scripts/test --full runs it"]
fn larger_classifiers_match() {
    assert_classifies_alike("unitary/toxic-bert");
    assert_classifies_alike("cross-encoder/nli-deberta-v3-xsmall");
}
