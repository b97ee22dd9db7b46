"""Correcting 20 cases of a sentence classifier: by a patch, by refitting, and by a cosine override.

python -m benchmarks.patch_encoder DIRECTORY [--time]

The directory holds the files of Debian's package fortunes, whose names are the topics to classify.
The model is all-MiniLM-L6-v2 and a logistic head, in one ONNX file.
"""

import argparse
import re
import time
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from tokenizers import Padding, Tokenizer

from benchmarks.common import write_results
from pleatnet import patch

ENCODER = "Xenova/all-MiniLM-L6-v2"
TOPICS = ["art", "computers", "education", "food", "law", "love", "politics", "science", "work"]
CASES, SEEDS, ROUNDS = 20, 3, 24
VARIANTS = [
    lambda text: f"Hi, {text}",
    lambda text: f"Hello! {text}",
    lambda text: text.rstrip(".!?") + ("." if text.endswith("!") else "!"),
    lambda text: re.sub(r"[^\w\s']", "", text),
]
POOLING = """
    <ir_version: 6, opset_import: ["": 11]>
    pooling (float[rows, tokens, 384] states, int64[rows, tokens] mask) => (float[rows, 384] unit) {
        weights = Cast<to = 1>(mask)
        row = Unsqueeze<axes = [1]>(weights)
        sums = MatMul(row, states)
        flat = Flatten(sums)
        unit = LpNormalization(flat)
    }"""


def load_sayings(directory):
    """Return the sayings of 4 to 20 words, without their authors, and each one's topic."""
    topics_by_text = {}
    for topic, name in enumerate(TOPICS):
        for entry in (directory / name).read_text("latin-1").split("\n%\n"):
            words = re.split(r"\n\s+--", entry)[0].split()
            if 4 <= len(words) <= 20:
                topics_by_text.setdefault(" ".join(words), topic)
    return np.array(list(topics_by_text), object), np.array(list(topics_by_text.values()))


@cache
def load_tokenizer():
    return Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json")).compile()


def tokenize_texts(texts):
    encoded = load_tokenizer().encode_batch(list(texts), padding=Padding())
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(e, key) for e in encoded]) for name, key in fields.items()}


def build_classifier(head=None):
    """Return the encoder with mean pooling, and then the head if there is one."""
    model = onnx.load(hf_hub_download(ENCODER, "onnx/model.onnx"))
    graph, pooling = model.graph, onnx.parser.parse_model(POOLING).graph
    pooling.node[0].input[0], pooling.node[2].input[1] = "attention_mask", graph.output[0].name
    graph.node.extend(pooling.node)
    graph.output[0].CopyFrom(pooling.output[0])
    if head is not None:
        for name, values in {"w": head.coef_.T, "b": head.intercept_}.items():
            graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
        graph.node.append(onnx.helper.make_node("Gemm", ["unit", "w", "b"], ["logits"]))
        graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("logits", 1, ["rows", None]))
    return model


def make_runner(model):
    """Return a function from texts to the model's outputs, 16 texts at a time."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda texts: np.vstack(
        [
            session.run(None, tokenize_texts(texts[start : start + 16]))[0]
            for start in range(0, len(texts), 16)
        ]
    )


def fit_head(X, y, weights=None):
    return LogisticRegression(C=10, max_iter=1000).fit(X, y, weights)


def refit_head(train, y_train, cases, target_labels):
    """Refit with the cases, weighted by the smallest power of two that corrects all."""
    X, y = np.vstack([train, cases]), np.append(y_train, target_labels)
    for weight in 2.0 ** np.arange(20):
        head = fit_head(X, y, np.append(np.ones(len(train)), np.full(len(cases), weight)))
        if (head.predict(cases) == target_labels).all():
            break
    return head.predict


def make_cosine_override(head, train, cases, target_labels):
    """Give a case's label within half of the angle between it and its nearest training row."""
    min_similarities = np.cos(np.arccos((cases @ train.T).max(axis=1).clip(max=1)) / 2)

    def predict(X):
        above = X @ cases.T - min_similarities
        return np.where(
            above.max(axis=1) >= 0, target_labels[above.argmax(axis=1)], head.predict(X)
        )

    return predict


def split_rows(embeddings, y, seed):
    """Return the head, and the indices of the training rows, the cases and the held-out rows."""
    train, test = train_test_split(np.arange(len(y)), test_size=0.5, random_state=seed)
    head = fit_head(embeddings[train], y[train])
    cases = test[head.predict(embeddings[test]) != y[test]][:CASES]
    return head, train, cases, np.setdiff1d(test, cases)


def compare_repairs(texts, y, embed, embeddings, seed):
    head, train, cases, unseen = split_rows(embeddings, y, seed)
    fixed = patch(
        build_classifier(head),
        tokenize_texts(texts[cases]),
        y[cases],
        "auto",
        tokenize_texts(texts[train]),
    )
    variants = [vary(text) for vary in VARIANTS for text in texts[cases]]
    query_texts = [*texts[cases], *variants, *texts[unseen]]
    vectors = np.vstack([embeddings[cases], embed(variants), embeddings[unseen]])
    repair_data = embeddings[train], embeddings[cases], y[cases]
    was_right = head.predict(embeddings[unseen]) == y[unseen]
    for method, answers in {
        "none": head.predict(vectors),
        "patch": make_runner(fixed.model)(query_texts).argmax(axis=1),
        "refit": refit_head(repair_data[0], y[train], *repair_data[1:])(vectors),
        "cosine": make_cosine_override(head, *repair_data)(vectors),
    }.items():
        case_answers, variant_answers, unseen_answers = np.split(
            answers, [CASES, CASES + len(variants)]
        )
        yield {
            "seed": seed,
            "method": method,
            "cases_right": np.sum(case_answers == y[cases]),
            "variants_right_percent": 100
            * np.mean(variant_answers == np.tile(y[cases], len(VARIANTS))),
            "unseen": len(unseen),
            "turned_wrong": np.sum(was_right & (unseen_answers != y[unseen])),
            "turned_right": np.sum(~was_right & (unseen_answers == y[unseen])),
            "neurons": fixed.added if method == "patch" else 0,
            "deviations": np.median(fixed.grown) if method == "patch" else 0,
        }


def time_single_rows(texts, y, embeddings):
    """Time one row at a time through both models, and through a second copy of the original.

    Two sessions of one file differ by a few percent, so each round loads new ones, in a new order.
    """
    head, train, cases, unseen = split_rows(embeddings, y, 0)
    model = build_classifier(head)
    fixed = patch(
        model, tokenize_texts(texts[cases]), y[cases], "auto", tokenize_texts(texts[train])
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    files = [variant.SerializeToString() for variant in (model, fixed.model, model)]
    rows, rng = [tokenize_texts([text]) for text in texts[unseen[:20]]], np.random.default_rng(0)
    seconds = np.zeros((ROUNDS, 3, len(rows), len(files)))
    for timings in seconds:
        order = rng.permutation(len(files))
        sessions = {index: onnxruntime.InferenceSession(files[index], options) for index in order}
        for repeat, row in np.ndindex(timings.shape[:2]):
            for index, session in sessions.items():
                start = time.perf_counter()
                session.run(None, rows[row])
                timings[repeat, row, index] = time.perf_counter() - start
    original, patched, copy = 1000 * np.median(seconds, axis=1).mean(axis=1).T
    overhead_percent = 100 * (patched / original - 1)
    return {
        "original_ms": original.mean(),
        "patched_ms": patched.mean(),
        "more_percent": overhead_percent.mean(),
        "standard_error": overhead_percent.std(ddof=1) / np.sqrt(ROUNDS),
        "copy_more_percent": 100 * np.mean(copy / original - 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--time", action="store_true", help="time a row, and nothing else")
    arguments = parser.parse_args()
    (texts, y), embed = load_sayings(arguments.directory), make_runner(build_classifier())
    if arguments.time:  # A row's time does not depend on how many there are.
        texts, y = texts[::4], y[::4]
    embeddings = embed(texts)
    if arguments.time:
        print(
            write_results(
                "patch_encoder_time", [time_single_rows(texts, y, embeddings)]
            ).to_markdown()
        )
    else:
        records = [
            r for seed in range(SEEDS) for r in compare_repairs(texts, y, embed, embeddings, seed)
        ]
        print(
            write_results("patch_encoder", records).groupby("method").mean().round(2).to_markdown()
        )
