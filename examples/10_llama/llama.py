"""A Llama from `transformers`, with random weights, sharded over the ranks and decoding in a graph.

Its logits are checked against the unsharded model's, and a token is timed beside torch.distributed.

    torchrun --nproc-per-node 8 examples/10_llama/llama.py
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

import muster.torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
from graph_timing import microseconds

TOKENS = 16
CONFIG = LlamaConfig(
    vocab_size=4096,
    hidden_size=2048,
    intermediate_size=4096,
    num_hidden_layers=4,
    num_attention_heads=16,
    num_key_value_heads=8,
)

Pair = tuple[Tensor, Tensor]
ReduceAndNorm = Callable[[Tensor, Tensor, Tensor, float], Pair]


def with_torch_distributed(
    partial: Tensor, residual: Tensor, weight: Tensor, epsilon: float
) -> Pair:
    """What `muster.torch.AllReduce.rms_norm` does."""
    dist.all_reduce(partial)
    residual = residual + partial
    return torch.rms_norm(residual, weight.shape, weight, epsilon), residual


def shard(model: LlamaForCausalLM) -> None:
    """Keeps this rank's attention heads, and its part of each MLP."""
    for layer in model.model.layers:
        attention, mlp = layer.self_attn, layer.mlp
        by_output = attention.q_proj, attention.k_proj, attention.v_proj, mlp.gate_proj, mlp.up_proj
        by_input = attention.o_proj, mlp.down_proj
        for axis, linears in enumerate([by_output, by_input]):
            for linear in linears:
                parts = linear.weight.chunk(dist.get_world_size(), axis)
                linear.weight = torch.nn.Parameter(parts[dist.get_rank()].clone())


class Decoder:
    """Its token, position and cache stay at their addresses, as a graph needs."""

    def __init__(self, model: LlamaForCausalLM, reduce_and_norm: ReduceAndNorm) -> None:
        self.model, self.reduce_and_norm = model, reduce_and_norm
        self.token, self.position = torch.zeros(2, 1, 1, dtype=torch.long, device=model.device)
        heads = CONFIG.num_key_value_heads // dist.get_world_size()
        shape = CONFIG.num_hidden_layers, 2, 1, heads, TOKENS, CONFIG.head_dim
        self.cache = torch.zeros(shape, dtype=model.dtype, device=model.device)

    def update(self, key: Tensor, value: Tensor, layer: int, *_: object, **__: object) -> Pair:
        """What an attention layer asks of its cache."""
        keys, values = self.cache[layer]
        at = self.position[0]
        return keys.index_copy_(2, at, key), values.index_copy_(2, at, value)

    def step(self) -> Tensor:
        """The logits that follow the token."""
        llama, epsilon = self.model.model, CONFIG.rms_norm_eps
        residual = llama.embed_tokens(self.token)
        rotation = llama.rotary_emb(residual, self.position)
        mask = (torch.arange(TOKENS, device=residual.device) <= self.position)[None, None]
        first, *norms = [*(layer.input_layernorm for layer in llama.layers), llama.norm]
        hidden = first(residual)
        for layer, next_norm in zip(llama.layers, norms, strict=True):
            partial, _ = layer.self_attn(hidden, rotation, mask, self)
            weight = layer.post_attention_layernorm.weight
            hidden, residual = self.reduce_and_norm(partial, residual, weight, epsilon)
            partial = layer.mlp(hidden)
            hidden, residual = self.reduce_and_norm(partial, residual, next_norm.weight, epsilon)
        return self.model.lm_head(hidden)

    def decode(self, text: Tensor) -> Tensor:
        """The logits after each of the tokens, from one graph."""
        self.step()  # libraries set themselves up at their first call, which cannot be captured
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            logits = self.step()
        history = []
        for position in range(TOKENS):
            self.token.copy_(text[:, position])
            self.position.fill_(position)
            graph.replay()
            history.append(logits.clone())
        torch.cuda.synchronize()
        return torch.cat(history, dim=1)


@torch.no_grad()
def run(all_reduce: muster.torch.AllReduce) -> dict[str, float]:
    torch.manual_seed(0)  # the same weights and text on every rank
    with all_reduce.device:
        model = LlamaForCausalLM(CONFIG).eval().bfloat16()
        text = torch.randint(CONFIG.vocab_size, (1, TOKENS))
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.uniform_(0.5, 1.5)  # they start as ones, which would hide a mix-up
    expected = model(text, use_cache=False).logits
    shard(model)

    times = {}
    ways = {"Muster": all_reduce.rms_norm, "torch.distributed": with_torch_distributed}
    for name, reduce_and_norm in ways.items():
        decoder = Decoder(model, reduce_and_norm)
        logits = decoder.decode(text)
        all_reduce.check()  # the replay of a graph raises nothing
        torch.testing.assert_close(logits, expected, rtol=0, atol=0.2)
        times[name] = microseconds(decoder.step, calls=5)
        all_reduce.check()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description="A tensor-parallel Llama that decodes in a graph.")
    parser.parse_args()
    # By default NCCL adds a node to each call in a graph, which would flatter Muster.
    mixing = os.environ.setdefault("NCCL_GRAPH_MIXING_SUPPORT", "0")

    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    dist.init_process_group("nccl")
    if CONFIG.num_key_value_heads % (ranks := dist.get_world_size()) != 0:
        parser.error(f"{ranks} ranks cannot share {CONFIG.num_key_value_heads} heads equally")
    with muster.torch.AllReduce(dist.group.WORLD, timeout_ns=60 * 10**9) as all_reduce:
        times = run(all_reduce)
    if dist.get_rank() == 0:
        print(f"Llama: the logits on {ranks} ranks match the unsharded model's")
        print(f"A token in a graph, with NCCL_GRAPH_MIXING_SUPPORT={mixing}:")
        for name, time in times.items():
            print(f"  {name:20}{time:8.1f} us {time / times['Muster']:6.2f}x")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
