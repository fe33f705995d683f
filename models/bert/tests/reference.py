"""Writes the tiny models and the answers that reference.rs compares with. Needs torch and sentence-transformers."""

import json
from pathlib import Path

import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

HERE = Path(__file__).parent / "reference"
TEXTS = [
    "Please forward the minutes to Ingrid Hallström in Malmö.",
    "ok",
    "Dr. Chidi Okonkwo-Reyes of Acme Ltd wrote: the café's naïve test (第3版) failed twice, "
    "and nobody on the night shift could say why the second build took so much longer than the first.",
]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS += [start + letter for start in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz"]
SHAPE = {"vocab_size": len(WORDS), "num_labels": 3, "initializer_range": 0.4, "max_position_embeddings": 200}
LAYERS = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12, **SHAPE}
DEBERTA_V3 = {
    "relative_attention": True, "position_buckets": 16, "share_att_key": True, "position_biased_input": False,
    "norm_rel_ebd": "layer_norm", "pos_att_type": ["p2c", "c2p"], "pooler_hidden_size": 8,
}  # fmt: skip
TINY = {
    "bert": (hf.BertConfig(problem_type="multi_label_classification", **LAYERS), torch.float32),
    "distilbert": (hf.DistilBertConfig(dim=8, n_layers=2, n_heads=2, hidden_dim=12, **SHAPE), torch.bfloat16),
    "roberta": (hf.RobertaConfig(pad_token_id=0, **LAYERS), torch.float16),
    "deberta": (hf.DebertaV2Config(**DEBERTA_V3, **LAYERS), torch.float32),
}
PUBLISHED = [
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "unitary/toxic-bert",
    "cross-encoder/nli-deberta-v3-xsmall",
]


def rounded(rows):
    return [[round(float(it), 6) for it in row] for row in rows]


def classified(model, tokenizer):
    answers = hf.pipeline("text-classification", model=model, tokenizer=tokenizer, top_k=None)(TEXTS)
    return rounded(
        [it["score"] for it in sorted(row, key=lambda it: model.config.label2id[it["label"]])] for row in answers
    )


def tiny(name, config, stored_as):
    torch.manual_seed(1)
    model = hf.AutoModelForSequenceClassification.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 10
    model.to(stored_as).save_pretrained(HERE / name)
    (HERE / name / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    tokenizer = hf.BertTokenizerFast(str(HERE / name / "vocab.txt"), model_input_names=["input_ids", "attention_mask"])
    return classified(model.float(), tokenizer)


def published(name):
    model = hf.AutoModelForSequenceClassification.from_pretrained(name)
    return classified(model, hf.AutoTokenizer.from_pretrained(name))


entities = hf.pipeline("ner", model="dslim/bert-base-NER", aggregation_strategy="first")(TEXTS)
answers = {
    "texts": TEXTS,
    "tiny": {name: tiny(name, *it) for name, it in TINY.items()},
    "embeddings": rounded(SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(TEXTS)),
    "entities": [
        [[text[it["start"] : it["end"]], it["entity_group"], round(float(it["score"]), 6)] for it in row]
        for text, row in zip(TEXTS, entities)
    ],
    "published": {name: published(name) for name in PUBLISHED},
}
(HERE / "answers.json").write_text(json.dumps(answers, ensure_ascii=False) + "\n")
