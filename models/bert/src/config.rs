//! A model's `config.json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{Files, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Bert,
    DistilBert,
    Roberta,
    Deberta,
}

/// The aliases are DistilBERT's.
#[derive(Deserialize)]
pub struct Config {
    #[serde(alias = "dim")]
    pub hidden_size: usize,
    #[serde(alias = "n_layers")]
    pub num_hidden_layers: usize,
    #[serde(alias = "n_heads")]
    pub num_attention_heads: usize,
    pub max_position_embeddings: usize,
    pub layer_norm_eps: Option<f32>,
    pub pad_token_id: Option<usize>,
    #[serde(default)]
    pub id2label: BTreeMap<usize, String>,
    #[serde(default)]
    pub architectures: Vec<String>,
    pub problem_type: Option<String>,
    #[serde(default)]
    pub position_buckets: isize,
}

impl Config {
    pub fn read(files: Files) -> Result<(Self, Family)> {
        let all: Value = crate::json(files, "config.json")?.ok_or("it has no config.json")?;
        let family = match all["model_type"].as_str().unwrap_or("bert") {
            "bert" => Family::Bert,
            "distilbert" => Family::DistilBert,
            "roberta" | "xlm-roberta" | "camembert" => Family::Roberta,
            "deberta-v2" => Family::Deberta,
            other => Err(format!(
                "its type is {other:?}, and not BERT, DistilBERT, RoBERTa or DeBERTa-v3"
            ))?,
        };
        if let Some(setting) = unsupported(&all, family) {
            Err(format!(
                "its {setting} is {}, which is not supported",
                all[setting]
            ))?;
        }
        let config: Self =
            serde_json::from_value(all).map_err(|error| format!("config.json: {error}"))?;
        if config.num_attention_heads == 0
            || !config
                .hidden_size
                .is_multiple_of(config.num_attention_heads)
        {
            Err("its width cannot be shared among its attention heads")?;
        }
        Ok((config, family))
    }
}

/// A setting that would be ignored, so that the answers were wrong without any error.
fn unsupported(config: &Value, family: Family) -> Option<&'static str> {
    let is_unset_or = |name, usual: &str| config[name].is_null() || config[name] == usual;
    let is_off = |name| config[name].as_i64().is_none_or(|value| value < 1);
    let directions = config["pos_att_type"].to_string();
    let of_all = [
        ("hidden_act", is_unset_or("hidden_act", "gelu")),
        ("activation", is_unset_or("activation", "gelu")),
        (
            "pooler_hidden_act",
            is_unset_or("pooler_hidden_act", "gelu"),
        ),
        (
            "position_embedding_type",
            is_unset_or("position_embedding_type", "absolute"),
        ),
    ];
    let of_deberta = [
        ("relative_attention", config["relative_attention"] == true),
        ("share_att_key", config["share_att_key"] == true),
        (
            "position_biased_input",
            config["position_biased_input"] == false,
        ),
        ("norm_rel_ebd", config["norm_rel_ebd"] == "layer_norm"),
        (
            "pos_att_type",
            directions.contains("c2p") && directions.contains("p2c"),
        ),
        (
            "position_buckets",
            config["position_buckets"].as_i64() > Some(1),
        ),
        ("conv_kernel_size", is_off("conv_kernel_size")),
        ("max_relative_positions", is_off("max_relative_positions")),
    ];
    let mut settings = of_all.to_vec();
    if family == Family::Deberta {
        settings.extend(of_deberta);
    }
    settings
        .into_iter()
        .find(|(_, is_supported)| !is_supported)
        .map(|(name, _)| name)
}
