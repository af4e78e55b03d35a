"""all-MiniLM-L6-v2 as a plain embedder function, through ONNX so that it needs no torch."""

import functools

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"


@functools.cache
def load():
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    # Idle threads spin, which would count as CPU time.
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    return tokenizer, onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)


def embed(texts):
    tokenizer, session = load()
    encoded = tokenizer.encode_batch(texts)
    ids, mask = numpy.array([row.ids for row in encoded]), numpy.array([row.attention_mask for row in encoded])
    states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
    return ((states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)).tolist()
